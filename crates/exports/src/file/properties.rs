//! What holds for any input. These tests live here so that made-up names reach no resolver.

use std::io;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;

use super::text::is_printable;
use super::{Diagnostics, Input, Loaded, Loader, spelling};

const FRAGMENTS: &str = "/| |/ |\n/ |\n|\r\n|\t|\\|\\\n|\\040|\\377|\\000|\"|#|(|)|,|=|-|*|[|]|@|:\
    |é|\x1b|\u{202e}|\u{feff}|host|10.0.0.1|10.0.0.0/8|::1|rw|sec=|sys|krb5|range_map=|cloak_list=\
    |uid |id |0 |7 |-1 |-2 |4294967295 |map |squash |+007 |fsid=|mp|source=|mem:|squash_uids=\
    |map_static=|mirror=|serial=|authority=";

const OPTIONS: &str = "ro|rw|insecure|secure|no_root_squash|all_squash|no_all_squash|sec=sys\
    |sec=none|sec=krb5:sys|sec=krb5p|xprtsec=mtls:none|grants|async|crossmnt|nohide|nordirplus|no_acl|insecure_locks|anonuid=-2\
    |anongid=7|fsid=root|fsid=0x1f\
    |fsid=00000000-0000-0000-0000-000000000007|mp|mp=\"/a, (b)\"|source=mem:|source=/.|bandwidth=3m|operations=70|manage_gids\
    |source=k.n@http://h/r|mirror=\"http://m/a,b\"|authority=k.a@file:///r|serial=7\
    |no_client_cache|unmapped=deny|range_map=id 5 9 map 50|range_map=uid 10 -1 squash -2\
    |range_map=gid 0 squash 3|cloak_list=gid -704 0 -1|cloak_list=uid +000 5\
    |smb=Pub|smb=\"a (é)$\"|smb_guest|smb_encrypt|casefold|no_casefold|no_follow_symlinks";

fn loader(input: Input) -> Loader {
    Loader::new(input, |_| Err(io::ErrorKind::NotFound.into()))
}

fn load(text: &[u8]) -> Result<Loaded, Diagnostics> {
    let mut loader = loader(Input::Files);
    loader.read_text(Path::new("/no such folder/exports"), text);
    loader.finish()
}

fn some_of(choices: &'static str, most: usize) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(choices.split('|').collect::<Vec<_>>()), 0..most)
}

fn assert_safe_to_print(result: Result<Loaded, Diagnostics>) {
    for found in result.map_or_else(|failed| failed.0, |loaded| loaded.warnings) {
        assert!(found.to_string().chars().all(is_printable), "{found:?}");
        assert!(found.render().chars().all(|c| c == '\n' || is_printable(c)), "{found:?}");
        assert!(!found.help.is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_bytes_get_a_printable_answer(bytes in prop::collection::vec(1..=255u8, 0..60)) {
        assert_safe_to_print(load(&bytes));
        assert_safe_to_print(load(&[b"/ *(", &bytes[..], b")"].concat()));
    }

    #[test]
    fn any_jumble_of_syntax_gets_a_printable_answer(fragments in some_of(FRAGMENTS, 25)) {
        let text = fragments.concat();
        for (before, after) in [("", ""), ("/ ", ""), ("/ *(", ")"), ("/ *(range_map=", ")")] {
            assert_safe_to_print(load(format!("{before}{text}{after}").as_bytes()));
        }
        let (mut loader, words) = (loader(Input::CommandLine), [text.clone()]);
        loader.read_command_line(Path::new(&text), &words, "rw", &words);
        assert_safe_to_print(loader.finish());
    }

    #[test]
    fn options_display_as_text_that_loads_to_the_same(options in some_of(OPTIONS, 10)) {
        let loaded = load(format!("/ *({})", options.join(",")).as_bytes());
        let Ok(Loaded { mut exports, .. }) = loaded else { return Ok(()) };
        let (path, first) = (exports[0].path.clone(), &mut exports[0].entries[0].options);
        let again = load(format!("{} *({first})", spelling(&path)).as_bytes()).unwrap();
        let again = &again.exports[0].entries[0].options;
        // The display spells out the squash options.
        first.sets_identity = true;
        prop_assert_eq!(format!("{first:?}"), format!("{again:?}"));
    }
}
