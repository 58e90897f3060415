//! Runs one program of an archive as its user would, with the user's files and terminal.

use camino::{Utf8Path, Utf8PathBuf};

use super::gpu::read_journal;
use super::runner::Runner;
use super::simulation::Simulation;
use super::{Unpacked, runner};
use crate::formats::manifest::Evidence;
use crate::gpu::simulator::readable;
use crate::sys::{Result, Scratch, cannot_run, fault, files, ui};

impl Unpacked<'_> {
    /// Runs the program in the current folder, on the host's simulated GPU if it has one.
    pub fn try_program(&self, program: &str, arguments: &[String]) -> Result<()> {
        if self.plan.smoke.operators.iter().any(|tests| tests.program == program)
            && !self.programs.join(program).exists()
        {
            return Err(
                cannot_run!("the folder has no archive with {program}").help("run `release` again")
            );
        }
        let here = files::canonical(".")?;
        let folder = Scratch::new_in(self.scratch.path())?;
        let simulated = match &self.host.simulation {
            Simulation::Ready(setup) => Some((setup, &setup.devices[0])),
            _ => None,
        };
        let gpu =
            simulated.map(|(setup, device)| setup.simulator.attach(device, folder.path(), None));
        let gpu = gpu.transpose()?;
        let shared = shared_paths(&here, arguments);
        let runner = Runner { gpu: gpu.as_ref(), shared: &shared, ..self.usable_runner() };
        if let Some(reason) = runner.skip_reason() {
            return Err(cannot_run!("{} cannot run here: {reason}", self.plan.archive.name)
                .help("run this on a machine of the archive's own system"));
        }
        match simulated {
            Some((_, device)) => {
                ui::step("Running", format!("{program} on a simulated {}", device.name));
                if device.evidence == Evidence::Loaded {
                    ui::warn("this simulated GPU only loads kernels, so every result is garbage");
                }
            }
            None => ui::step("Running", format!("{program} with no GPU")),
        }
        let mut command = runner.command(program)?.args(arguments).folder(&here);
        for (name, value) in runner::engine_variables() {
            command = command.env(&name, value);
        }
        let status = command.run_attached()?;

        if let Some((_, device)) = simulated {
            let journal = read_journal(folder.path(), device)?;
            if let Some(cause) = &journal.fault {
                return Err(fault!("the simulated {} stopped {program}: {cause}", device.name)
                    .help("with --no-gpu, the same command shows what the CPU gives"));
            }
            for remark in &journal.remarks {
                ui::step("Noted", remark);
            }
            let names: Vec<&str> = journal.launched_names().into_iter().collect();
            if names.is_empty() {
                ui::warn(format!("{program} launched no kernel"));
            } else {
                ui::step("Launched", readable(&names.join(", ")));
            }
        }
        if status.success() {
            return Ok(());
        }
        Err(fault!("{program} failed ({status})").help("its own output, above, may say why"))
    }
}

/// What a program in a bare root must see: the current folder, and whatever its arguments name.
fn shared_paths(here: &Utf8Path, arguments: &[String]) -> Vec<Utf8PathBuf> {
    let values =
        arguments.iter().map(|word| word.split_once('=').map_or(word.as_str(), |(_, value)| value));
    let mut paths = vec![here.to_owned()];
    for path in values.filter(|value| value.contains('/') || here.join(value).is_symlink()) {
        // A model may be a symlink or one of several parts, and an output file does not exist yet.
        // So the folder is shared, along with the link's target.
        let path = here.join(path);
        let folder = if path.is_dir() { &path } else { files::parent(&path) };
        if folder.is_dir() {
            paths.push(folder.to_owned());
        }
        paths.extend(files::canonical(&path).ok());
    }
    // The root has its own copies of these.
    paths.retain(|path| path != "/" && !path.starts_with("/dev") && !path.starts_with("/proc"));
    paths
}
