//! Qualcomm's Adreno, through OpenCL. Its kernels are compiled on the board, so it needs no SDK.

mod check;
mod diagnose;
pub mod simulator;

use camino::Utf8Path;

pub use self::diagnose::diagnose;
use super::GpuCheck;
use crate::formats::recipe::Policy;
use crate::sys::files;

pub static CHECKS: [GpuCheck; 1] =
    [GpuCheck { name: "opencl", run: check::check, applies_to_windows: false }];

/// The board, from the device tree.
pub fn detect_board(sysfs: &Utf8Path, policy: &Policy) -> Option<String> {
    let compatible = files::read_text(&sysfs.join("firmware/devicetree/base/compatible")).ok()?;
    let known = |entry: &str| {
        let mut boards = policy.gpus.boards.iter();
        boards.find(|(_, board)| board.device_tree.iter().any(|each| each == entry))
    };
    compatible.split('\0').find_map(known).map(|(name, _)| name.to_string())
}
