#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rmq_broker_fuzz::decoder(input));
