//! The file that holds a volume.
//!
//! Whoever changes an image holds an flock on it. That lock belongs to the open file, so it passes
//! to the loop device and to each tool that is handed the file, and lasts for as long as they do,
//! whatever becomes of the node.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate, fstatvfs};

use super::device::Device;
use super::layout::{BLOCK, Layout, Superblock, steps};
use super::{FILES, mebibytes};
use crate::disk::sync_parent;
use crate::errors::{Step, refusal, unless_absent};
use crate::tool::Tool;
use crate::transfer::{TO_THE_END, copy_contents};

const MKFS: Tool = Tool { program: "mkfs.ext4", package: "e2fsprogs" };
const FSCK: Tool = Tool { program: "e2fsck", package: "e2fsprogs" };
const RESIZE: Tool = Tool { program: "resize2fs", package: "e2fsprogs" };

/// A tool gets its image as its standard input: the very file that is locked, and the lock with it.
const HANDED_OVER: &str = "/proc/self/fd/0";

/// How long to wait for an image's last user to let go.
const PATIENCE: Duration = Duration::from_secs(20);

/// What no volume may take of the host's free space, so that records can still be written.
const HOST_KEEPS: u64 = 64 << 20;

/// An image that nobody else uses.
pub(super) struct Image {
    path: PathBuf,
    file: File,
}

pub(super) enum Found {
    Idle(Image),
    Bound(Device),
}

impl Image {
    pub(super) fn create(path: &Path, size: u64, owner: u32) -> io::Result<()> {
        let layout = Layout::choose(size);
        let blocks = layout.blocks_for(size)?;
        let image = Self::new_file(path)?;
        let made = check_room(&image.file, blocks * BLOCK)
            .and_then(|()| image.format(layout, blocks, owner))
            .and_then(|()| reserve(&image.file, blocks * BLOCK))
            .and_then(|()| sync_parent(path));
        if made.is_err() {
            fs::remove_file(path)?;
        }
        made
    }

    pub(super) fn find(path: &Path) -> io::Result<Found> {
        wait(|| Self::look(path))
    }

    /// Waits for a loop device that is on its way out.
    pub(super) fn take(path: &Path) -> io::Result<Self> {
        wait(|| match Self::look(path)? {
            Some(Found::Idle(image)) => Ok(Some(image)),
            Some(Found::Bound(_)) | None => Ok(None),
        })
    }

    /// Clears up after a crash, and hands the image to a loop device.
    pub(super) fn bind(self) -> io::Result<Device> {
        self.remove_draft()?;
        if Superblock::read(&self.file)?.has_errors() {
            tracing::warn!("{} is marked as damaged; checking it", self.path.display());
            self.check("-fp").step("mend it unattended; run e2fsck on it")?;
        }
        // A copy from a backup may have holes. Its data is worth serving even on a full host.
        if let Err(error) = reserve(&self.file, self.file.metadata()?.len()) {
            tracing::warn!("{}: {error}", self.path.display());
        }
        Device::bind(&self.file)
    }

    /// resize2fs can destroy a file system if it is interrupted. So it works on a copy, which takes
    /// the image's place only once it is whole, checked and on disk.
    pub(super) fn resize(self, blocks: u64) -> io::Result<()> {
        self.remove_draft()?;
        let draft = Self::new_file(&self.draft_path())?;
        let resized = self.resize_into(&draft, blocks);
        if let Err(error) = resized.and_then(|()| fs::rename(&draft.path, &self.path)) {
            self.remove_draft()?;
            return Err(error);
        }
        sync_parent(&self.path)
    }

    fn resize_into(&self, draft: &Self, blocks: u64) -> io::Result<()> {
        // Cached zeros would be copied as data.
        fadvise(&self.file, 0, None, Advice::DontNeed)?;
        copy_contents(&self.file, &draft.file, self.file.metadata()?.len(), TO_THE_END)
            .step("copy the volume")?;
        draft.check("-fp")?;
        for length in steps(Superblock::read(&draft.file)?.blocks(), blocks) {
            // Without -f it refuses by an estimate that is far too careful.
            let output = RESIZE
                .outcome(&["-f", HANDED_OVER, &length.to_string()], draft.file.try_clone()?)?;
            if String::from_utf8_lossy(&output.stderr).contains("No space left") {
                return Err(refusal("there is too little free space to move its files"));
            } else if !output.status.success() {
                return Err(RESIZE.complaint(&output));
            }
        }
        draft.file.set_len(blocks * BLOCK)?;
        draft.check("-fn")?;
        draft.file.sync_all()
    }

    fn look(path: &Path) -> io::Result<Option<Found>> {
        let file = File::options().read(true).write(true).open(path)?;
        let locked = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        // A device that was set up by hand holds no lock.
        if let Some(device) = Device::find(&file)? {
            return Ok(Some(Found::Bound(device)));
        }
        let is_current = file.metadata()?.ino() == fs::metadata(path)?.ino();
        Ok((locked && is_current).then(|| Found::Idle(Self { path: path.to_owned(), file })))
    }

    fn new_file(path: &Path) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        file.lock()?;
        Ok(Self { path: path.to_owned(), file })
    }

    fn format(&self, layout: Layout, blocks: u64, owner: u32) -> io::Result<()> {
        self.file.set_len(blocks * BLOCK).step("make a file that long")?;
        let seed = self.path.with_added_extension("seed");
        let files = seed.join(FILES);
        fs::create_dir_all(&files)?;
        let options = layout.mkfs_arguments(blocks);
        let seed_text = seed.to_string_lossy();
        let arguments: Vec<_> = options.split(' ').chain(["-d", &seed_text, HANDED_OVER]).collect();
        let made = chown(&files, Some(owner), Some(owner))
            .and_then(|()| fs::set_permissions(&files, PermissionsExt::from_mode(0o755)))
            .and_then(|()| MKFS.run(&arguments, self.file.try_clone()?));
        fs::remove_dir_all(&seed)?;
        made.map(drop)
    }

    fn check(&self, how: &str) -> io::Result<()> {
        const MENDED: i32 = 1;
        let output = FSCK.outcome(&[how, HANDED_OVER], self.file.try_clone()?)?;
        if matches!(output.status.code(), Some(0 | MENDED)) {
            Ok(())
        } else {
            Err(FSCK.complaint(&output))
        }
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_added_extension("resizing")
    }

    fn remove_draft(&self) -> io::Result<()> {
        unless_absent(fs::remove_file(self.draft_path())).map(drop)
    }
}

/// Makes the host set aside `length` bytes for `image`, lengthening it if need be.
pub(super) fn reserve(image: &File, length: u64) -> io::Result<()> {
    let missing = length.saturating_sub(image.metadata()?.blocks() * 512);
    if missing > 0 {
        // A failed fallocate keeps what it got, and would leave the host full.
        check_room(image, missing)?;
    }
    fallocate(image, FallocateFlags::empty(), 0, length).step("reserve the volume's space")?;
    image.sync_all()
}

/// Whether the file system that holds `image` has `bytes` to spare.
pub(super) fn check_room(image: &File, bytes: u64) -> io::Result<()> {
    let host = fstatvfs(image)?;
    let spare = (host.f_bavail * host.f_frsize).saturating_sub(HOST_KEEPS);
    if bytes <= spare {
        return Ok(());
    }
    let (bytes, spare) = (mebibytes(bytes), mebibytes(spare));
    let why = format!("that takes {bytes} of the host's disk, which has {spare} to spare");
    Err(io::Error::new(ErrorKind::StorageFull, why))
}

pub(super) fn wait<T>(mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        sleep(Duration::from_millis(10));
    }
    Err(io::Error::new(ErrorKind::ResourceBusy, "it is in use, or mounted somewhere else"))
}
