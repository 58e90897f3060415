mod bundles;
mod names;
mod sdks;
