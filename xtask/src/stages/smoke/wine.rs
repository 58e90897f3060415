//! Wine, for Windows programs on a Linux machine.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::types::Sha256;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Command, Result, ui};

pub const TOOL: &str = "wine";

const LIMIT: Duration = Duration::from_secs(600);

pub struct Wine {
    pub program: Utf8PathBuf,
    /// A Windows with nothing installed.
    prefix: Utf8PathBuf,
}

impl Wine {
    pub fn prepare(cache: &Cache) -> Result<Self> {
        let program = exec::require(TOOL)?;
        let version =
            Command::new(&program).arg("--version").env("WINEDEBUG", "-all").run(LIMIT)?;
        let entry = cache.lock(CacheDir::Roots, &format!("wine-{}", Sha256::key(&version)))?;
        let prefix = entry.once("prefix", |prefix| {
            ui::step("Preparing", version.trim());
            let environment = environment(prefix, crate::sys::files::parent(prefix));
            Command::new(&program)
                .args(["wineboot", "--init"])
                .only_env(environment.clone())
                .run(LIMIT)?;
            // The server writes the registry as it ends.
            let server = Command::new(program.with_file_name("wineserver"));
            server.arg("--wait").only_env(environment).run(LIMIT).map(drop)
        })?;
        Ok(Self { program, prefix })
    }

    pub fn environment(&self, home: &Utf8Path) -> Environment {
        environment(&self.prefix, home)
    }
}

fn environment(prefix: &Utf8Path, home: &Utf8Path) -> Environment {
    let variables = [
        ("WINEPREFIX", prefix.as_str()),
        ("HOME", home.as_str()),
        ("PATH", "/usr/bin:/bin"),
        ("LC_ALL", "C.UTF-8"),
        // Only the loader's complaints, which name a missing DLL.
        ("WINEDEBUG", "-all,err+module"),
        // Else it offers to download .NET and a browser, writes menu entries, and debugs a crash.
        ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="),
    ];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
