//! What a command that has ended must have come to.

use std::process::Output;

/// Its stdout. It must have succeeded.
#[track_caller]
pub(crate) fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The same, without the white space at its end.
#[track_caller]
pub(crate) fn done(output: Output) -> String {
    printed(output).trim_end().into()
}

#[track_caller]
pub(crate) fn assert_fails(output: Output, code: i32, cause: &str) {
    let says_why = String::from_utf8_lossy(&output.stderr).contains(cause);
    assert!(output.status.code() == Some(code) && says_why, "no {cause:?} in {output:?}");
}
