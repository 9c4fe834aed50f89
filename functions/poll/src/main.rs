//! The Lambda function that checks polled sources, from the checks queue, and queues what is new.

use tripline_functions::{Error, Wiring, connected_ports, consume};

#[tokio::main]
async fn main() -> Result<(), Error> {
    consume(async |stack| {
        let ports = connected_ports(stack)?;
        Ok(Wiring {
            ports,
            queues: stack.checks()?,
            dead_letters: stack.dead_checks()?,
            undelivered: None,
        })
    })
    .await
}
