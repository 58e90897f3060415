//! A user's machine in `machine/`, with the real apt and dpkg, and no need for root.

use super::{Ran, Sandbox};

impl Sandbox {
    /// The machine has the C and C++ libraries, and this .sources file.
    pub fn add_machine(&self, sources: &[u8]) {
        self.sh("mkdir -p machine; cd machine; mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d var/log/apt var/cache/apt/archives/partial var/lib/apt/lists/partial var/lib/dpkg/updates var/lib/dpkg/info");
        self.write("machine/etc/apt/sources.list.d/crossdock.sources", sources);
        let installed = |name| {
            format!(
                "Package: {name}\nStatus: install ok installed\nVersion: 99\nArchitecture: amd64\nMaintainer: a\nDescription: a\n\n"
            )
        };
        self.write(
            "machine/var/lib/dpkg/status",
            ["libc6", "libgcc-s1", "libstdc++6"].map(installed).concat(),
        );
        let root = self.path("machine");
        self.write("machine/apt.conf", format!(
r#"Dir "{root}"; Dir::State::status "{root}/var/lib/dpkg/status"; Dir::Bin::dpkg "/usr/bin/dpkg";
APT::Sandbox::User "root"; APT::Update::Error-Mode "any"; Acquire::http::Proxy "DIRECT";
Acquire::Retries "0"; DPkg::Path "/usr/sbin:/usr/bin:/sbin:/bin";
DPkg::Options {{ "--root={root}"; "--log=/dev/null"; "--force-not-root"; "--force-script-chrootless"; }};
"#));
    }

    /// Runs `apt-get update`, and then the script.
    pub fn with_apt(&self, script: &str) -> Ran {
        self.try_sh(&format!(
            r#"export APT_CONFIG="$PWD/machine/apt.conf"; apt-get update >&2; {script}"#
        ))
    }

    /// The versions of the tiny package that apt is offered, the highest first.
    #[track_caller]
    pub fn apt_versions(&self) -> Vec<String> {
        let listing =
            self.with_apt("apt-cache madison tiny-engine").exits(0).never_says("W:").stdout;
        listing.lines().map(|row| row.split('|').nth(1).unwrap().trim().to_owned()).collect()
    }
}
