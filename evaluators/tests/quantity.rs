//! Quantities against the answers recorded from Kubernetes, and seeded properties.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use kquota_evaluators::{Quantity, ResourceList, Unit};
use serde_json::{Value, json};

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn values_and_errors_agree_with_kubernetes() {
    // Kubernetes drops the suffix of these, and so changes their value.
    let corrupted = ["1000E", "2000000E", "1000000000000000000000"];
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/conformance/quantities.json"
    );
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(cases.len() > 200);
    for case in cases {
        let input = case["input"].as_str().unwrap();
        let Some(canonical) = case["canonical"].as_str() else {
            assert!(
                input.parse::<Quantity>().is_err(),
                "{input:?} should be refused"
            );
            continue;
        };
        if corrupted.contains(&input) {
            assert!(q(input) >= q("1e21"), "{input}");
            continue;
        }
        assert_eq!(q(input), q(canonical), "{input:?}");
        if canonical != input {
            assert_eq!(q(input).to_string(), canonical, "{input:?}");
        }
        if let Some(rounded) = case["rounded"].as_str() {
            let list = serde_json::from_value(json!({"cpu": input})).unwrap();
            assert_eq!(
                ResourceList::parse(Some(&list), "hard")
                    .unwrap()
                    .to_string(),
                format!("cpu={rounded}")
            );
        }
    }
}

#[test]
fn text_beyond_the_cap_reads_as_the_cap() {
    for huge in ["1e41", "1e2000000000", &"9".repeat(100_000)] {
        assert_eq!(q(huge), q("1e40"));
    }
    assert_eq!(q("1e-2000000000"), q("1n"));
    assert_eq!(
        q("1e40").times(u64::MAX) + q("1n") - q("1e40").times(u64::MAX),
        q("1n")
    );
}

fn arbitrary(rng: &mut fastrand::Rng) -> Quantity {
    let suffix = rng
        .choice([
            "", "n", "m", "k", "G", "E", "Ki", "Gi", "Ei", "e3", "e-4", "e17",
        ])
        .unwrap();
    let whole = rng.i64(..) >> rng.u32(0..64);
    let fraction = rng.u16(..) >> rng.u32(0..16);
    q(&format!("{whole}.{fraction}{suffix}"))
}

#[test]
fn printing_and_parsing_keeps_the_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let value = arbitrary(&mut rng);
        assert_eq!(q(&value.to_string()), value);
        assert_eq!(
            q(&value.to_string()).to_string(),
            value.stored().to_string()
        );
    }
}

#[test]
fn arithmetic_is_exact() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let [a, b, c] = [(); 3].map(|()| arbitrary(&mut rng));
        assert_eq!(a + b - b, a, "{a} {b}");
        assert_eq!((a + b) + c, c + (b + a), "{a} {b} {c}");
        assert_eq!(a < b, a + c < b + c, "{a} {b} {c}");
        let count = rng.u64(..);
        if a.is_positive() {
            assert_eq!(a.times(count).holds(a), count, "{a} x {count}");
            assert_eq!(
                (a.times(count) - q("1n")).holds(a),
                count.saturating_sub(1),
                "{a} x {count}"
            );
        }
    }
}

#[test]
fn parsing_agrees_with_integer_arithmetic() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..5_000 {
        let thousandths = rng.u32(..);
        let power = rng.u32(1..=3);
        let text = format!(
            "{}.{:03}{}",
            thousandths / 1000,
            thousandths % 1000,
            ["Ki", "Mi", "Gi"][power as usize - 1]
        );
        assert_eq!(
            q(&text).times(1000),
            Quantity::from(u64::from(thousandths) * 1024_u64.pow(power)),
            "{text}"
        );
    }
}

#[test]
fn any_text_is_refused_or_survives_a_round_trip() {
    let mut rng = fastrand::Rng::with_seed(4);
    let alphabet: Vec<char> = "00119..+-eEinumkKMG µ\0".chars().collect();
    let mut accepted = 0;
    for _ in 0..100_000 {
        let text: String = (0..rng.usize(0..9))
            .map(|_| *rng.choice(&alphabet).unwrap())
            .collect();
        if let Ok(value) = text.parse::<Quantity>() {
            accepted += 1;
            assert_eq!(q(&value.to_string()), value, "{text:?}");
        }
    }
    assert!(accepted > 5_000);
}

#[test]
fn an_amount_is_shown_in_the_unit_of_its_limit() {
    let of_class = "gold.storageclass.storage.k8s.io/requests.storage";
    let cases = [
        ("memory", "25088Mi", "64Gi", "24.5Gi of 64Gi"),
        ("requests.memory", "26306674688", "64Gi", "24.5Gi of 64Gi"),
        ("limits.memory", "1Gi", "68719476736", "1Gi of 64Gi"),
        ("memory", "1Gi", "25088Mi", "1Gi of 24.5Gi"),
        ("memory", "1Gi", "1500Mi", "1024Mi of 1500Mi"),
        (of_class, "1Gi", "2G", "1.08G of 2G"),
        ("memory", "100Mi", "4Gi", "0.098Gi of 4Gi"),
        ("memory", "100M", "1Ti", "<0.001Ti of 1Ti"),
        ("memory", "4097Mi", "4Gi", "4.01Gi of 4Gi"),
        ("memory", "0", "4Gi", "0 of 4Gi"),
        ("memory", "1Gi", "0", "1Gi of 0"),
        ("memory", "1E", "1e40", "1E of 10000000000000000000000E"),
        ("meter/gpu-memory", "10Gi", "1Ti", "0.01Ti of 1Ti"),
        ("cpu", "1801m", "2", "1.801 of 2"),
        ("cpu", "250m", "500m", "0.25 of 0.5"),
        ("pods", "10", "1G", "10 of 1000000000"),
    ];
    for (name, used, limit, want) in cases {
        let [used, limit] = [used, limit].map(|text| text.parse::<Quantity>().unwrap());
        let unit = Unit::of(&name.into(), [limit, used]);
        assert_eq!(format!("{} of {}", unit.show(used), unit.show(limit)), want);
    }
}

#[test]
fn room_that_is_left_is_never_shown_larger_than_it_is() {
    let [limit, used] = ["10G", "2Gi"].map(|text| text.parse::<Quantity>().unwrap());
    let unit = Unit::of(&"memory".into(), [limit]);
    assert_eq!(
        [unit.show(used), unit.show_at_least(limit - used)],
        ["2.15G", "7.85G"]
    );
}
