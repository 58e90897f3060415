mod bundles;
mod device_code;
mod names;
mod preflight;
mod sdks;
mod stubs;
mod trimming;
