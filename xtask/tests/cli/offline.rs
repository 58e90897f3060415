use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};

#[test]
#[ignore = "needs CMake, Ninja and git"]
fn after_fetch_a_release_asks_no_server() {
    let sandbox = Sandbox::tiny_rocm();
    let server = sandbox.serve_sdk();
    server.serve("/tiny.tar.gz", std::fs::read(sandbox.path("files/tiny-1.0.tar.gz")).unwrap());
    let on_disk = url::Url::from_file_path(sandbox.path("files/tiny-1.0.tar.gz")).unwrap();
    sandbox.edit(PINS, on_disk.as_str(), &format!("{}/tiny.tar.gz", server.url));
    sandbox.run("lock --resolve").exits(0);
    let requests = || server.state().requests.drain(..).count();
    requests();
    sandbox.run("release tiny --offline").exits(2).says("run `fetch` first");
    assert_eq!(requests(), 0);
    sandbox.run("fetch tiny").exits(0).never_says("Building");
    assert!(requests() > 1);
    sandbox.run("release tiny --offline").exits(0);
    assert_eq!(requests(), 0);

    sandbox.pin_from(&format!("from.git = '{}/tiny.git'", server.url));
    sandbox.edit(RECIPE, "rocm = {", "# rocm = {");
    sandbox.run("release tiny --offline --out other").exits(2).says("run `fetch` first");
    assert_eq!(requests(), 0);
}
