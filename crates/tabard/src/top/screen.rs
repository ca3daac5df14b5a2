//! A terminal that is drawn anew until the user quits, and then left as it was found.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize, tcsetattr,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// The other screen, with no cursor, and with lines cut at its edge.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const LOOK_EVERY: Duration = Duration::from_millis(50);
const USUAL_SIZE: (usize, usize) = (24, 80);

pub(super) struct Screen {
    /// `None` if stdin is no terminal.
    keyboard: Option<Termios>,
    /// Readable after a signal to stop.
    signals: UnixStream,
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        let (signals, raised) = UnixStream::pair()?;
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, raised.try_clone()?)?;
        }
        let screen = Self { keyboard: tcgetattr(io::stdin()).ok(), signals };
        if let Some(mut keyboard) = screen.keyboard.clone() {
            keyboard.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            keyboard.special_codes[SpecialCodeIndex::VMIN] = 1;
            // A stopped `top` would leave the shell on this screen.
            keyboard.special_codes[SpecialCodeIndex::VSUSP] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &keyboard)?;
        }
        put(ENTER).map(|()| screen)
    }

    /// Shows each text as it comes. They are made elsewhere, so a hung server does not keep the user.
    pub(super) fn show(self, texts: &Receiver<String>) -> io::Result<()> {
        draw("measuring")?;
        while self.lasts_until(Instant::now() + LOOK_EVERY)? {
            texts.try_iter().last().map_or(Ok(()), |text| draw(&text))?;
        }
        Ok(())
    }

    /// False if the user quits first.
    fn lasts_until(&self, deadline: Instant) -> io::Result<bool> {
        let stdin = io::stdin();
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let mut sources = vec![PollFd::new(&self.signals, PollFlags::IN)];
            sources.extend(self.keyboard.as_ref().map(|_| PollFd::new(&stdin, PollFlags::IN)));
            match poll(&mut sources, Timespec::try_from(left).ok().as_ref()) {
                Ok(0) => return Ok(true),
                Err(Errno::INTR) => continue,
                polled => polled?,
            };
            let mut key = [0];
            let is_signalled = !sources[0].revents().is_empty();
            if is_signalled || rustix::io::read(&stdin, &mut key)? == 0 || key == *b"q" {
                return Ok(false);
            }
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        put(LEAVE).ok();
        if let Some(keyboard) = &self.keyboard {
            tcsetattr(io::stdin(), OptionalActions::Now, keyboard).ok();
        }
    }
}

/// As much as fits, above a line of help.
fn draw(text: &str) -> io::Result<()> {
    let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 1);
    let (rows, columns) = size.map_or(USUAL_SIZE, |it| (it.ws_row.into(), it.ws_col.into()));
    let lines = text.lines().take(rows - 1).map(|line| format!("\x1b[K{line:.columns$}\r\n"));
    let more = match text.lines().count().saturating_sub(rows - 1) {
        0 => String::new(),
        more => format!("; {more} more lines do not fit"),
    };
    put(&format!("\x1b[H{}\x1b[J\x1b[{rows}Hq quits{more}", String::from_iter(lines)))
}

fn put(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

/// Whether stdout is a pipe that nobody reads any more.
pub(super) fn has_lost_its_reader() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
}
