//! What the real binary does when things go wrong. Start these with `tests/faults`.

pub mod capped;
pub mod checkpoint;
pub mod disk;
pub mod isolation;
pub mod kills;
pub mod limits;
pub mod outage;
pub mod overload;
mod receiver;
pub mod rig;
pub mod sink;
pub mod trial;
