//! The acceptance script for Windows, under PowerShell for Linux, on a FUSE mount.

use std::process::Command;

use testkit::{assert_has, isolated};

use crate::TOP;
use crate::setup::Folder;

#[test]
fn the_script_passes_and_notices_damage() {
    isolated(|| {
        let folder = Folder::with(&format!(
            "mkdir files share; ln -s {:?} mount.tabard
             ./mount.tabard $PWD/files share -o casefold,state=state",
            env!("CARGO_BIN_EXE_tabard")
        ));
        let run = || {
            let output = Command::new("pwsh")
                .args(["-NoProfile", "-File", &format!("{TOP}/contrib/acceptance/windows.ps1")])
                .arg(format!("{}/share", folder.path()))
                .envs([("HOME", folder.path()), ("POWERSHELL_TELEMETRY_OPTOUT", "1")])
                .output()
                .unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            eprintln!("{said}");
            (output.status.code(), said)
        };

        assert_eq!(run().0, Some(0));
        folder.shell("cp files/tabard-acceptance/large .; echo >> files/tabard-acceptance/large");
        let (status, said) = run();
        assert_has(&said, "FAILED   large file kept");
        assert_eq!(status, Some(1));
        folder.shell("cp large files/tabard-acceptance");
        assert_eq!(run().0, Some(0));
        assert_eq!(folder.shell("ls -A files; umount share"), "");
    });
}
