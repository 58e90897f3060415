use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use crate::support::{Daemon, Ran, Sandbox, eventually};

#[test]
#[ignore = "needs micromamba, ccache and the cross toolchain"]
fn a_remote_store_warms_an_empty_cache() {
    let sandbox = Sandbox::tiny();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut redis = sandbox.program(super::program(&sandbox, "redis-server", "redis-server"));
    let _server = Daemon(
        redis
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let compiled = ["first", "second"].map(|cache| {
        let mut release = sandbox.command("release tiny");
        release.env("CROSSDOCK_CACHE", sandbox.path(cache)).env(
            "CCACHE_REMOTE_STORAGE",
            format!("redis://127.0.0.1:{port}|operation-timeout=60000|connect-timeout=60000"),
        );
        Ran::of(&mut release).exits(0);
        sandbox.sh(&format!(
            "ccache --dir {cache}/v1/ccache --print-stats | grep ^cache_miss | cut -f2"
        ))
    });
    assert_eq!(compiled, ["3", "0"]);
}
