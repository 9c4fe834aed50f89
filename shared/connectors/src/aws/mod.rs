//! The steps that call AWS services. A build without the `aws` feature knows them, and cannot run them.

#[cfg(feature = "aws")]
pub(crate) mod steps;

#[cfg(feature = "aws")]
pub use steps::{Targets, local_steps, stack_steps, steps};

describe!();
