#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    repack_fuzz::parsers::gpu_code(bytes);
});
