//! Divides the process's limit on open files between its connections and its own files.

/// More would go unused, and some programs that an agent starts cannot cope with a vast limit.
const WANTED: u64 = 8192;
const MAX_OUTBOUND: usize = 1024;
/// Each takes some tens of KB.
const MAX_INBOUND: usize = 4096;
const MIN_INBOUND: usize = 16;
/// For the runtime, the log, SQLite's writer and DNS.
const OWN_FILES: usize = 64;
/// Each thread may have a reader of the database and of its log.
const FILES_PER_CORE: usize = 2;

/// How many connections may be open at once.
#[derive(Debug, PartialEq)]
pub struct Sockets {
    pub inbound: usize,
    pub outbound: usize,
}

/// Raises the soft limit as far as the hard one allows, and divides it.
pub fn claim() -> Sockets {
    let limit = rlimit::increase_nofile_limit(WANTED).unwrap_or_else(|error| {
        tracing::warn!(%error, "could not raise the limit on open files");
        // The lowest that a system gives by default.
        256
    });
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    divide(limit.min(WANTED) as usize, cores)
}

fn divide(limit: usize, cores: usize) -> Sockets {
    let outbound = (limit / 2).min(MAX_OUTBOUND);
    let left = (limit - outbound).saturating_sub(OWN_FILES + FILES_PER_CORE * cores);
    Sockets { inbound: left.clamp(MIN_INBOUND, MAX_INBOUND), outbound }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_connections_leave_room_for_the_servers_own_files() {
        assert_eq!(divide(256, 8), Sockets { inbound: 48, outbound: 128 });
        assert_eq!(divide(1024, 2), Sockets { inbound: 444, outbound: 512 });
        assert_eq!(divide(8192, 64), Sockets { inbound: 4096, outbound: 1024 });
    }
}
