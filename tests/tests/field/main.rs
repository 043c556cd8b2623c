//! Recording as it goes in the field: for hours, in processes that die, on disks that fill up, and
//! into files that are damaged on their way. `docs/long-runs.md` names the variables for long sweeps.

mod camera;
mod damage;
mod excerpts;
mod faults;
mod kills;
mod scale;
