//! Follows a page of the docs: runs each command of its `console` blocks, and compares the output.
//!
//! A prompt names a user and a machine. `server` is the [`Machine`], `container` is a user
//! namespace in the guest, and any other is the guest.

use std::fs;

use crate::TOP;
use crate::machine::{Machine, login, outcome, recorded};

/// Stands for any text.
const ANY: char = '…';

#[derive(Debug, Default)]
pub(crate) struct Step {
    pub(crate) user: String,
    pub(crate) host: String,
    pub(crate) command: String,
    shown: String,
}

#[track_caller]
pub(crate) fn follow(machine: &mut Machine, page: &str) {
    follow_with(machine, page, |_, _| ());
}

/// `adapt` may change a step that cannot be taken here as it is written.
#[track_caller]
pub(crate) fn follow_with(
    machine: &mut Machine,
    page: &str,
    mut adapt: impl FnMut(&mut Machine, &mut Step),
) {
    let steps = steps(&fs::read_to_string(format!("{TOP}/docs/{page}")).unwrap());
    assert!(!steps.is_empty(), "{page} has no commands");
    let mut wrong = Vec::new();
    for mut step in steps {
        adapt(machine, &mut step);
        let (has_worked, said) = step.take(machine);
        eprintln!("{}@{}: {}\n{said}", step.user, step.host, step.command);
        if !step.accepts(has_worked, &said) {
            wrong.push((step, has_worked, said));
        }
    }
    assert!(wrong.is_empty(), "{page} is wrong about {wrong:#?}");
}

impl Step {
    fn take(&self, machine: &mut Machine) -> (bool, String) {
        let prefix = match (self.host.as_str(), self.user.as_str()) {
            ("server", user) => return machine.attempt(user, &self.command),
            ("container", user) => {
                let id = if user == "root" { 0 } else { 1000 };
                format!("nsenter --user --target $(</run/container) --setuid {id} --setgid {id}")
            }
            (_, "root") => String::new(),
            (_, user) => login(user),
        };
        outcome(&machine.client.run(&recorded(&prefix, &self.command)))
    }

    /// A command may fail only if the page shows how its message ends.
    fn accepts(&self, has_worked: bool, said: &str) -> bool {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let shown = words(&self.shown);
        (has_worked || !(shown.is_empty() || shown.ends_with(ANY))) && fits(&shown, &words(said))
    }
}

fn fits(shown: &str, said: &str) -> bool {
    let Some((start, rest)) = shown.split_once(ANY) else { return shown == said };
    said.strip_prefix(start).is_some_and(|said| {
        (0..=said.len()).filter_map(|skipped| said.get(skipped..)).any(|said| fits(rest, said))
    })
}

fn steps(page: &str) -> Vec<Step> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match (steps.last_mut(), prompted(line)) {
            (Some(step), _) if goes_on(&step.command) => step.command += &format!("\n{line}"),
            (_, Some(step)) => steps.push(step),
            (step, None) => step.expect("output before any command").shown += &format!("{line}\n"),
        }
    }
    steps
}

fn goes_on(command: &str) -> bool {
    command.ends_with('\\') || (command.contains("<<'END'") && !command.ends_with("\nEND"))
}

fn prompted(line: &str) -> Option<Step> {
    let (prompt, command) = line.split_once(' ')?;
    let (user, host) = prompt.strip_suffix(['#', '$'])?.split_once('@')?;
    Some(Step { user: user.into(), host: host.into(), command: command.into(), ..Step::default() })
}

#[test]
fn a_step_is_wrong_if_it_prints_something_else_or_fails_unannounced() {
    let page = "```console\na@b$ quiet\na@b$ noisy\n…\na@b$ refused\nls: … denied\n```";
    let [quiet, noisy, refused] = &steps(page)[..] else { panic!() };
    assert!(quiet.accepts(true, "") && !quiet.accepts(true, "x") && !quiet.accepts(false, ""));
    assert!(noisy.accepts(true, "x") && !noisy.accepts(false, "x"));
    assert!(refused.accepts(false, "ls: x denied") && !refused.accepts(false, "ls: x missing"));
}
