//! `tabard mirror serve`.

use testkit::{WebServer, wait_for};

use super::workshop::Workshop;
use crate::site::TABARD;

fn serve(shop: &Workshop) -> WebServer {
    WebServer::tabard(TABARD, ["mirror", "serve", &shop.run("echo $PWD/repo")])
}

#[test]
fn objects_may_be_cached_for_ever_and_a_root_or_an_absence_never() {
    let shop = Workshop::new();
    shop.run("head -c 100000 /dev/urandom > dir/large; publish dir");
    let mut mirror = serve(&shop);
    shop.run(&format!("ADDRESS=$KEY.repo@{}; holds dir", mirror.url()));

    let large = shop.run("find repo/objects -type f -size +50k -printf /objects/%P");
    let object = mirror.get(&large, &[]);
    assert_eq!(object.header("cache-control"), Some("public, max-age=31536000, immutable"));
    let part = mirror.get(&large, &["--range", "70000-70009"]);
    assert_eq!((part.status(), &part.body[..]), (206, &object.body[70_000..70_010]));

    let root = mirror.get("/root?fresh=1", &[]);
    assert_eq!(root.header("cache-control"), Some("no-cache"));
    let unless_same = format!("If-None-Match: {}", root.header("etag").unwrap());
    assert_eq!(mirror.get("/root", &["-H", &unless_same]).status(), 304);
    shop.run("publish --renew");
    assert_eq!(mirror.get("/root", &["-H", &unless_same]).text().trim(), shop.run("cat repo/root"));

    shop.run(&format!("mv repo{large} aside"));
    let absent = || Some(mirror.get(&large, &[])).filter(|reply| reply.status() == 404);
    assert_eq!(wait_for("the object to go", absent).header("cache-control"), Some("no-store"));
    shop.run(&format!("mv aside repo{large}"));
    assert_eq!(mirror.get(&large, &[]).body, object.body);
    assert!(mirror.terminate().success());
}

#[test]
fn nothing_is_served_but_the_root_and_objects_that_are_plain_files() {
    let (shop, name) = (Workshop::new(), "0".repeat(62));
    shop.run(&format!(
        "mkdir -p repo/objects/{{aa,bb,cc/{name},dd,EE}} outside; cd repo
        for file in other objects/aa/draft objects/{{aa,EE}}/{name} ../outside/{name}; do
            echo text > $file
        done
        ln -s ../key root; ln -s ../../other objects/bb/{name}; ln -s ../../outside objects/ff
        mkfifo objects/dd/{name}"
    ));
    let mirror = serve(&shop);
    assert_eq!(mirror.get(&format!("/objects/aa/{name}"), &[]).text(), "text\n");
    let strays =
        ["/", "/root", "/other", "/objects/", "/objects/aa/draft", "/../key", "/%2e%2e/key"];
    let odd = ["bb", "cc", "dd", "EE", "ff", "aa/../aa"].map(|at| format!("/objects/{at}/{name}"));
    for path in strays.map(String::from).iter().chain(&odd) {
        assert_eq!(mirror.get(path, &[]).status(), 404, "{path}");
    }
    assert_eq!(mirror.get("/root", &["-X", "DELETE"]).status(), 405);
    shop.says("fails 1 tabard mirror serve absent --listen 127.0.0.1 --port 0", "\"absent\"");
}

#[test]
fn another_folder_may_take_the_repositorys_place() {
    let shop = Workshop::new();
    shop.run("publish dir");
    let mirror = serve(&shop);
    shop.run(&format!(
        "mv repo old; cp -a old repo; echo second > dir/file; publish dir
        ADDRESS=$KEY.repo@{}; holds dir",
        mirror.url()
    ));
}
