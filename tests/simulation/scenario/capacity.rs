//! How much the consumers of each lane can take on at once.

use std::sync::LazyLock;

use fastrand::Rng;
use tripline_ports::Lane;

use super::pick;

#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    /// Of each local lane, in place of the real number. So few can be filled by a few events.
    pub slots: Option<usize>,
    /// The stack has what the template advises for the usual Lambda quota, and not its defaults.
    pub has_usual_quota: bool,
}

/// In the order of [`Lane::ALL`].
static DEFAULTS: LazyLock<[usize; 5]> = LazyLock::new(|| {
    ["Work", "Ordered", "Check", "Time", "Call"].map(|lane| {
        let template = include_str!("../../../template.yaml");
        let mut lines = template.lines().skip_while(|it| *it != format!("  {lane}Concurrency:"));
        let default = lines.find_map(|line| line.trim().strip_prefix("Default: ")?.parse().ok());
        default.expect("a parameter of the template")
    })
});

impl Capacity {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self { slots: pick(rng, &[Some(8), Some(16), None]), has_usual_quota: rng.u8(..4) == 0 }
    }

    /// The most invocations that the lane's mapping keeps busy.
    pub fn invocations(self, lane: Lane) -> usize {
        match lane {
            _ if !self.has_usual_quota => DEFAULTS[lane as usize],
            Lane::Work => 50,
            _ => 20,
        }
    }
}
