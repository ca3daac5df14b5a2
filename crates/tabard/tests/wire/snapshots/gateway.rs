//! `tabard gateway`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use testkit::{Conduct, MockMirror, PATIENCE, WebServer, wait_for};

use super::workshop::Workshop;
use crate::site::TABARD;

struct Show {
    gateway: WebServer,
    mirror: MockMirror,
    shop: Workshop,
}

impl Show {
    /// `script` fills `dir`, and publishes it.
    fn of(script: &str) -> Self {
        let shop = Workshop::new();
        shop.run(script);
        let top = shop.run("printf '[snapshots]\\nrefresh = \"1s\"\\n' > config; pwd");
        let mirror = MockMirror::start(format!("{top}/repo"));
        let address = format!("{}.repo@{}", shop.key(), mirror.url());
        let config = format!("--config={top}/config");
        Self { gateway: WebServer::tabard(TABARD, ["gateway", &address, &config]), mirror, shop }
    }

    fn source(&self, name: &str) -> Vec<u8> {
        fs::read(self.shop.run(&format!("echo $PWD/dir/{name}"))).unwrap()
    }

    fn status(&self, path: &str) -> u16 {
        self.gateway.get(path, &[]).status()
    }

    fn wait_for_status(&self, path: &str, status: u16) {
        wait_for(&format!("{status} for {path}"), || (self.status(path) == status).then_some(()));
    }

    /// Returns once the reply has begun.
    fn begin_download(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.gateway.url()["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_exact(&mut [0]).unwrap();
        stream
    }
}

#[test]
fn files_have_types_tags_and_ranges_and_directories_have_index_pages() {
    let show = Show::of(
        "mkdir dir/site dir/secret; echo '<p>' > dir/site/index.html; echo x > dir/secret/known
        head -c 3000000 /dev/urandom > dir/film.mp4; : > dir/empty; touch -d @784111777 dir/file
        publish dir --opaque secret",
    );
    let (get, film) = (|path, options| show.gateway.get(path, options), show.source("film.mp4"));
    let whole = get("/film.mp4", &[]);
    assert!(whole.body == film);
    assert_eq!(whole.header("content-type"), Some("video/mp4"));
    let part = get("/film.mp4", &["--range", "1000-2500999"]);
    assert!(part.status() == 206 && part.body == film[1000..2_501_000]);
    assert_eq!(get("/film.mp4", &["--head"]).header("content-length"), Some("3000000"));
    let unless_same = format!("If-None-Match: {}", whole.header("etag").unwrap());
    assert_eq!(show.gateway.get("/film.mp4", &["-H", &unless_same]).status(), 304);
    assert_eq!(show.gateway.get("/file", &["-H", &unless_same]).text(), "first\n");
    assert_eq!(get("/file", &[]).header("last-modified"), Some("Sun, 06 Nov 1994 08:49:37 GMT"));
    assert_eq!(get("/empty", &[]).header("content-length"), Some("0"));

    assert_eq!(get("/site", &[]).header("location"), Some("site/"));
    let page = get("/site/", &[]);
    assert_eq!((page.text(), page.header("content-type")), ("<p>\n", Some("text/html")));
    for (path, status) in [
        ("/secret/", 403),
        ("/secret/known", 200),
        ("/absent", 404),
        ("/file/", 404),
        ("/file/x", 404),
        ("/site%2Findex.html", 404),
        ("/site/../file", 400),
        ("/%2e%2e/key", 400),
        ("//site", 400),
    ] {
        assert_eq!(show.status(path), status, "{path}");
    }
}

#[test]
fn a_listing_escapes_every_name_and_each_of_its_links_works() {
    let show = Show::of(
        r#"mkdir dir/'<b>' dir/many dir/none; (cd dir/many; touch {100..227}); cd dir/'<b>'
        for name in '"><script>' '%41?#&amp;' javascript:x $'\n\xff' é $'\xe2\x80\xae'; do
            echo text > "$name"
        done
        ln -s '"><script>' link; cd ../..; publish dir"#,
    );
    let links = |path| -> Vec<String> {
        let page = show.gateway.get(path, &[]);
        assert!(page.code == 0 && page.text().ends_with("</table>\n"), "{page:?}");
        let links = page.text().split("href=\"").skip(1);
        links.map(|rest| rest.split('"').next().unwrap().into()).collect()
    };
    assert_eq!(links("/"), ["%3Cb%3E/", "file", "many/", "none/"]);
    assert_eq!(links("/none/"), ["../"]);
    assert_eq!(links("/many/")[1..], Vec::from_iter((100..=227).map(|name| name.to_string())));

    let odd = links("/%3Cb%3E/");
    assert_eq!(odd.len(), 8);
    for link in &odd[1..] {
        assert!(!link.contains(':'));
        assert_eq!(show.gateway.get(&format!("/%3Cb%3E/{link}"), &[]).text(), "text\n", "{link}");
    }
    let page = show.gateway.get("/%3Cb%3E/", &[]);
    assert!(!page.text().contains("<script") && !page.text().contains("<b>"));
    for shown in [r">\n\xff<", ">é<", r">\u{202e}<", ">%41?#&#38;amp;<"] {
        assert!(page.text().contains(shown), "{shown} in {}", page.text());
    }
}

#[test]
fn links_are_followed_only_inside_the_snapshot() {
    let show = Show::of(
        "mkdir -p dir/a/b; cd dir; ln -s a/b deep; ln -s ../../file a/b/up; ln -s deep/../../file via
        ln -s /file absolute; ln -s ../dir/file above; ln -s loop loop; ln -s absent dangling
        cd ..; publish dir",
    );
    for path in ["/deep/up", "/via"] {
        assert_eq!(show.gateway.get(path, &[]).text(), "first\n", "{path}");
    }
    let paths = ["/deep/", "/absolute", "/above", "/loop", "/dangling"];
    assert_eq!(paths.map(|path| show.status(path)), [200, 403, 403, 403, 404]);
}

#[test]
fn a_failing_mirror_never_passes_for_an_absence_or_for_a_short_file() {
    let show = Show::of("head -c 5000000 /dev/urandom > dir/large; publish dir");
    for conduct in [Conduct::Withhold, Conduct::Alter] {
        show.mirror.spoil("objects", conduct);
        for path in ["/", "/file", "/absent"] {
            let reply = show.gateway.get(path, &[]);
            assert!(
                reply.status() == 502 && reply.text().contains(&show.mirror.url()),
                "{reply:?}"
            );
        }
    }
    let last_chunk = show.shop.run(
        "cd repo; for object in objects/*/*; do
            if cmp -s <(tail -c 32 $object) <(tail -c 32 ../dir/large); then echo $object; fi
        done",
    );
    show.mirror.spoil(&last_chunk, Conduct::Alter);
    show.wait_for_status("/absent", 404);
    let large = show.source("large");
    for version in ["--http1.1", "--http1.0"] {
        let broken = show.gateway.get("/large", &[version]);
        assert!(broken.code != 0 && broken.status() == 200, "{}", broken.head);
        assert!(broken.body.len() < large.len() && large.starts_with(&broken.body));
    }
    show.mirror.behave(|_| Conduct::Honest);
    wait_for("the whole file", || (show.gateway.get("/large", &[]).body == large).then_some(()));
}

#[test]
fn a_download_keeps_its_version_and_ends_with_a_revocation() {
    // More than the sockets can hold.
    let show = Show::of("head -c 16M /dev/zero > dir/large; publish dir");
    let old_tag = show.gateway.get("/large", &["--head"]).header("etag").unwrap().to_owned();
    let (mut kept, mut revoked) = (show.begin_download("/large"), show.begin_download("/large"));
    show.shop.run("echo new > dir/large; touch dir/added; publish dir");
    show.wait_for_status("/added", 200);

    let mut rest = Vec::new();
    kept.read_to_end(&mut rest).unwrap();
    assert!(rest.ends_with(&[&b"\r\n\r\n"[..], &vec![0; 16 << 20]].concat()));
    let resumed = show.gateway.get("/large", &["-r", "2-", "-H", &format!("If-Range: {old_tag}")]);
    assert_eq!((resumed.status(), resumed.text()), (200, "new\n"));

    show.shop.run("tabard key revoke key --to repo");
    show.wait_for_status("/file", 503);
    assert_eq!(show.status("/absent"), 503);
    let end = revoked.read_to_end(&mut rest).map_err(|error| error.kind());
    assert_eq!(end, Err(std::io::ErrorKind::ConnectionReset));
}

#[test]
fn it_starts_before_there_is_a_snapshot_and_stops_serving_one_that_expires() {
    let show = Show::of("mkdir repo");
    assert_eq!(show.status("/file"), 502);
    show.shop.run("publish dir");
    show.wait_for_status("/file", 200);
    show.shop.run("publish --renew --valid 1s");
    let expired = || show.gateway.get("/file", &[]).text().contains("expired").then_some(());
    wait_for("the expiry", expired);
    assert!(matches!(show.status("/absent"), 502 | 503));
}

#[test]
fn a_request_is_limited_in_links_and_in_names() {
    let show = Show::of(
"cd dir; mkdir d; cp file 0; cp file d; ln -s file d/link; for n in {1..41}; do ln -s $((n - 1)) $n; done
        up=$(printf 'd/../%.0s' {1..510}); ln -s $up. far; cd ..; publish dir",
);
    let paths = ["/40", "/41", "/far/far/d/file", "/far/far/d/link"];
    assert_eq!(paths.map(|path| show.status(path)), [200, 403, 200, 403]);
}
