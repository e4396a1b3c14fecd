//! Any text is refused, or gives a value that prints and parses back to itself.
#![no_main]

use kquota_evaluators::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(value) = text.parse::<Quantity>() {
        assert_eq!(value.to_string().parse(), Ok(value));
        assert_eq!(value + Quantity::ONE - value, Quantity::ONE);
    }
});
