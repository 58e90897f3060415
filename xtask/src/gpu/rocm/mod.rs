//! AMD's GPUs, through ROCm. Their code is compiled ahead of time for each ISA, with AMD's SDK.

mod checks;
pub mod hip;
pub mod machine;
mod sdk;
pub(super) mod simulator;

pub use self::checks::{ALL as CHECKS, served_isas};
pub use self::machine::diagnose;
pub use self::sdk::{
    BuildContext, BuildSettings, DEVICE_CODE_COMPILED, DEVICE_CODE_REUSED, RocmSdk, SdkInfo,
    installed_version,
};
