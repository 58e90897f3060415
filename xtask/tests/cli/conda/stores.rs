use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::channel;
use crate::support::github::{GitHub, REPOSITORY, TOKEN};
use crate::support::project::FOLDER;
use crate::support::store::{Kind, Store};
use crate::support::{Daemon, Ran, Sandbox, eventually};

#[test]
#[ignore = "needs micromamba, CMake and Ninja"]
fn gh_lists_and_downloads_what_was_published() {
    let (sandbox, github) = (Sandbox::tiny_split(), GitHub::start());
    sandbox.cut("");
    Ran::of(&mut github.serve(sandbox.command(&format!("publish dist --to {REPOSITORY}"))))
        .exits(0);
    let gh = super::program(&sandbox, "gh", "gh");
    let run = |arguments: &str| {
        let mut command = sandbox.program(&gh);
        point_gh_at(&mut command, &sandbox, &github);
        Ran::of(command.args(arguments.split(' '))).exits(0)
    };
    run("api --paginate repos/acme/tiny/releases --jq .[].tag_name").says("v1.0");
    run("release download --repo acme/tiny --pattern * --dir got");
    sandbox.sh(&format!("diff -r got {FOLDER}"));
}

/// gh speaks plain HTTP only to this name, so the double is given to it as the proxy for all hosts.
fn point_gh_at(command: &mut Command, sandbox: &Sandbox, github: &GitHub) {
    command
        .env("GH_CONFIG_DIR", &sandbox.root)
        .env("GH_NO_UPDATE_NOTIFIER", "1")
        .env("GH_TELEMETRY", "false");
    command
        .env("GH_HOST", "github.localhost")
        .env("GH_TOKEN", TOKEN)
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    command.env("HTTP_PROXY", github.api()).env("HTTPS_PROXY", github.api());
}

/// Starts SeaweedFS with a bucket, and returns its address.
fn start_s3(sandbox: &Sandbox) -> (Daemon, String) {
    sandbox.write(
        "s3.json",
        r#"{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": "id", "secretKey": "hidden"}]}]}"#,
    );
    let services = [
        "s3.port",
        "s3.port.grpc",
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
    ];
    let ports = services
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().port());
    let mut weed = sandbox.program(super::program(sandbox, "seaweedfs", "weed"));
    weed.args(
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0"
            .split(' '),
    );
    weed.args([
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=16",
        "-volume.minFreeSpace=0",
    ]);
    weed.args(services.iter().zip(ports).map(|(service, port)| format!("-{service}={port}")));
    let server = Daemon(weed.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let endpoint = format!("http://127.0.0.1:{}", ports[0]);
    eventually("the bucket is made", || curl(sandbox, &endpoint, "bucket -X PUT").code == Some(0));
    (server, endpoint)
}

fn curl(sandbox: &Sandbox, endpoint: &str, arguments: &str) -> Ran {
    sandbox.try_sh(&format!("curl -fsS --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u id:hidden -H x-amz-content-sha256:UNSIGNED-PAYLOAD {endpoint}/{arguments}"))
}

#[test]
#[ignore = "needs micromamba, gpg and curl"]
fn the_store_commands_work_on_a_real_s3_server() {
    let sandbox = channel::three_releases();
    let (_server, endpoint) = start_s3(&sandbox);
    let store = &mut Store::new(&sandbox, Kind::S3(endpoint.clone()));
    channel::store::promote_withdraw_and_prune(store);
    store.run("apt dist/tiny/v1 dist/tiny/v3 --out STORE --key old.secret --keep 1").exits(0);
    let index = curl(&sandbox, &endpoint, "bucket/store1/apt-release/Packages").exits(0);
    index.says("Version: 3-1").never_says("Version: 1-1");
    channel::store::rotate_the_key(store);
    channel::store::kill_each_command(store, true);
}

#[test]
#[ignore = "needs micromamba, CMake, Ninja and curl"]
fn a_real_s3_server_takes_a_release_and_gives_it_back() {
    let sandbox = Sandbox::tiny_split();
    let (_server, endpoint) = start_s3(&sandbox);
    sandbox.cut("");
    let curl = |arguments: &str| curl(&sandbox, &endpoint, arguments);
    let run = |secret: &str, line: &str| {
        let mut command = sandbox.command(line);
        command
            .env("AWS_ENDPOINT_URL", &endpoint)
            .env("AWS_ACCESS_KEY_ID", "id")
            .env("AWS_SECRET_ACCESS_KEY", secret);
        Ran::of(&mut command).never_says("Signature=").never_says("hidden")
    };
    let (publish, install) = (
        "publish dist --to s3://bucket/engines",
        "install tiny --from s3://bucket/engines --gpu gfx1151 --into here",
    );
    run("wrong", publish).exits(2).says("credentials");

    // What a killed run leaves: one good file, one of other bytes, and one that does not belong.
    for (name, from) in
        [("SHA256SUMS", "SHA256SUMS"), ("sbom.cdx.json", "SHA256SUMS"), ("stale", "SHA256SUMS")]
    {
        curl(&format!("bucket/engines/tiny/v1.0/{name} -T {FOLDER}/{from}")).exits(0);
    }
    sandbox
        .write("marker", r#"{ "schema": 1, "files": ["SHA256SUMS", "sbom.cdx.json", "stale"] }"#);
    curl("bucket/engines/tiny/v1.0/crossdock-draft.json -T marker").exits(0);
    run("hidden", install).exits(1).says("no release");
    run("hidden", publish).exits(0).says("Keeping SHA256SUMS");
    for name in sandbox.list(FOLDER) {
        curl(&format!("bucket/engines/tiny/v1.0/{name} | cmp - {FOLDER}/{name}")).exits(0);
    }
    curl("bucket/engines/tiny/v1.0/stale").exits(22);
    run("hidden", publish).exits(0).says("already");
    run("hidden", install).exits(0);
    sandbox.sh("here/bin/tiny-cli");
}
