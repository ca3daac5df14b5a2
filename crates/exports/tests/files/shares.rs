//! `smb=`, and the options that go with it.

use exports::Severity;

use crate::site::Site;

#[test]
fn options_that_cannot_do_what_they_seem_to_draw_a_warning() {
    Site::new().check(
        Severity::Warning,
        &[
            ("/T/d *(SMB=\"My Files$\")", "/T/d *(smb=My\\040Files$)", &[]),
            ("/T/d -smb=a a*(rw) b*(smb=B)", "/T/d a*(rw,smb=a) b*(smb=B)", &[]),
            ("/T/d *(smb_encrypt)", "/T/d *()", &["not shared over SMB"]),
            ("/T/d *(smb=a,sec=none)", "/T/d *(sec=none,smb=a)", &["admits nobody"]),
            ("/T/d *(smb=a,smb_guest,grants)", "/T/d *(grants,smb=a,smb_guest)", &["or grants"]),
            (
                "/T/d *(smb=a,smb_guest,smb_encrypt)",
                "/T/d *(smb=a,smb_guest,smb_encrypt)",
                &["no key"],
            ),
            ("/T/d cert:pc(smb=a)", "/T/d cert:pc(smb=a)", &["no certificates"]),
        ],
    );
}

#[test]
fn names_are_folded_and_links_followed_by_default_only_over_smb() {
    let site = Site::new();
    for (list, nfs, smb) in [
        ("smb=a", (false, false), (true, true)),
        ("smb=a,casefold,no_follow_symlinks", (true, false), (true, false)),
        ("no_casefold,follow_symlinks,smb=a", (false, true), (false, true)),
    ] {
        let options = site.options(list);
        let found =
            options.all_flavours().map(|it| (it.ids.logins, (it.casefold, it.follow_symlinks)));
        assert_eq!(found.collect::<Vec<_>>(), [(false, nfs), (true, smb)]);
    }
}
