//! The steps that call AWS services. Every build knows them, but their I/O is the crate in
//! `aws-steps`, so that a local server need not compile the AWS SDK.

describe!();
