//! A systemd unit that is off until its administrator enables it, with its settings and scripts.

use crate::formats::archive::{Node, Tree};
use crate::formats::plan::Package;
use crate::formats::recipe::Service;

/// Adds the unit, its settings and its scripts. All are named after the package, so purging one
/// package never touches another's files.
pub fn add(package: &Package, service: &Service, data: &mut Tree, control: &mut Tree) {
    let name = &package.name;
    let settings = package.settings_path();
    data.insert(package.unit_path(), Node::data(unit(package, service)));
    // The administrator may put an API key in this file. systemd reads it as root.
    data.insert(&settings, Node::private_data(service.settings.as_str()));
    if let Some(folder) = &service.models {
        data.insert(folder.relative(), Node::Folder);
    }
    for (script, body) in [("postinst", POSTINST), ("prerm", PRERM), ("postrm", POSTRM)] {
        let text = format!("#!/bin/sh\nset -e\n\n{}", body.replace("PACKAGE", name));
        control.insert(script, Node::data(text).executable(true));
    }
}

fn unit(Package { name, summary, .. }: &Package, service: &Service) -> String {
    // systemd would expand these.
    let text = |text: &str| text.replace('\\', r"\\").replace('%', "%%");
    let defaults = service.environment.iter().map(|(variable, value)| {
        format!("Environment=\"{variable}={}\"\n", text(value).replace('"', "\\\""))
    });
    let defaults: String = defaults.collect();
    let program = &service.program;
    let word = |argument: String| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,+@".contains(c);
        if service.variable_of(&argument).is_some()
            || (!argument.is_empty() && argument.chars().all(is_plain))
        {
            return format!(" {argument}");
        }
        format!(" \"{}\"", text(&argument).replace('"', "\\\"").replace('$', "$$"))
    };
    let arguments: String = service.args.iter().map(ToString::to_string).map(word).collect();
    let summary = text(summary);
    format!(
        "[Unit]
Description={program}: {summary}
Documentation=man:{program}(1)
After=network.target

[Service]
{defaults}Environment=XDG_CACHE_HOME=%C/{name}
EnvironmentFile=/etc/default/{name}
ExecStart=/usr/bin/{program}{arguments}
Restart=on-failure
DynamicUser=yes
SupplementaryGroups=render video
CacheDirectory={name}
ProtectHome=yes

[Install]
WantedBy=multi-user.target
"
    )
}

/// dpkg keeps the mode of an existing settings file, and older packages installed it
/// world-readable.
const POSTINST: &str = r#"if [ "$1" = configure ] && [ -f "${DPKG_ROOT:-}/etc/default/PACKAGE" ]; then
    chmod o-rwx "${DPKG_ROOT:-}/etc/default/PACKAGE"
fi
if [ "$1" = configure ] && [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload || true
    if [ -n "${2:-}" ]; then
        deb-systemd-invoke try-restart PACKAGE.service || true
    fi
fi
"#;

const PRERM: &str = r#"if [ "$1" = remove ] && [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    deb-systemd-invoke stop PACKAGE.service || true
fi
"#;

const POSTRM: &str = r#"if [ "$1" = purge ]; then
    rm -f "${DPKG_ROOT:-}/etc/systemd/system/multi-user.target.wants/PACKAGE.service"
    rm -rf "${DPKG_ROOT:-}/var/cache/private/PACKAGE" "${DPKG_ROOT:-}/var/cache/PACKAGE"
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload || true
fi
"#;
