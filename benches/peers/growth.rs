//! How events, decisions and memory grow with a synthetic cluster, and with what its quotas use.

use crate::layout::Layout;
use crate::samples::{Samples, Target};
use crate::{rig, rotated, rounds};

/// Each row's work, its two series, and its target.
type Row = (&'static str, &'static str, &'static str, Target);

const BY_SIZE: [Row; 4] = [
    (
        "Peak MiB, a relist included",
        "memory Large",
        "memory Small",
        Target::Within(128.0),
    ),
    (
        "Microseconds for one event",
        "event Large",
        "event Small",
        Target::AtMost(2.0),
    ),
    (
        "Microseconds for one decision",
        "decision Large",
        "decision Small",
        Target::AtMost(2.0),
    ),
    (
        "Milliseconds for the longest decision during a relist",
        "stall Large",
        "stall Small",
        Target::Within(14.6),
    ),
];
const BY_FEATURE: [Row; 7] = [
    (
        "1,000 members, against a flat quota",
        "decision Members",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "The same, with all 1,000 creating in turn",
        "spread Members",
        "spread Flat",
        Target::AtMost(4.0),
    ),
    (
        "Ten Meters that each charge the pod, against a flat quota",
        "decision Metered",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "10 pools and a pod that names one, against a flat quota",
        "decision Pools",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "The same, with a pod that is charged to all 10",
        "decision Unpinned",
        "decision Flat",
        Target::AtMost(2.0),
    ),
    (
        "While 1,000 requests wait for another quota, against idle",
        "beside Crowd",
        "idle Crowd",
        Target::AtMost(2.0),
    ),
    (
        "The longest of those",
        "beside longest Crowd",
        "idle longest Crowd",
        Target::None,
    ),
];

pub(crate) fn run() {
    let by_feature = [
        Layout::Flat,
        Layout::Members,
        Layout::Metered,
        Layout::Pools,
        Layout::Unpinned,
        Layout::Crowd,
    ];
    let mut samples = Samples::default();
    for round in 0..rounds() {
        let by_size = rotated(&[Layout::Small, Layout::Large], round);
        for layout in by_size.into_iter().chain(rotated(&by_feature, round)) {
            for (name, value) in rig::figures_of(layout) {
                samples.add(format!("{name} {layout:?}"), value);
            }
        }
    }
    samples.header("150,000 pods", "1,500 pods");
    for (work, own, peer, target) in BY_SIZE {
        samples.row(work, own, peer, target);
    }
    samples.header("This", "Against");
    for (work, own, peer, target) in BY_FEATURE {
        samples.row(work, own, peer, target);
    }
}
