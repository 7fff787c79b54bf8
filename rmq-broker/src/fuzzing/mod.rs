//! The bodies of the fuzz targets: each takes any bytes, and panics if an invariant breaks. The
//! package in `fuzz/` feeds them from libFuzzer, and the tests here from fixed seeds.

mod decoder;
mod engine;
mod tape;

pub(crate) use decoder::decoder;
pub(crate) use engine::engine;

#[cfg(test)]
mod tests {
    use super::tape::Tape;

    fn random_bytes(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
        std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
    }

    #[test]
    fn frames_decode_whole_and_do_no_harm_when_damaged() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let choices = random_bytes(&mut rng, 100);
            let mut tape = Tape(&choices);
            let mut frames = [tape.method(1), tape.publish(1)].concat();
            assert_eq!(super::decoder(&frames), 0, "seed {seed}");
            for _ in 0..4 {
                let position = rng.usize(..frames.len());
                frames[position] = rng.u8(..);
                super::decoder(&frames);
            }
        }
    }

    #[test]
    fn the_engine_keeps_its_books_whatever_clients_do() {
        for seed in 0..150 {
            super::engine(&random_bytes(&mut fastrand::Rng::with_seed(seed), 4000));
        }
    }
}
