//! The `npu` device, its bridge, and `vxtrace record`.

mod bridge;
mod devices;
mod driver;
mod record;
mod rig;
