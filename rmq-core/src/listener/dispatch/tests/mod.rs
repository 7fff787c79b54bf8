mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Order, Rules};
use crate::retry::{Policy, Reason};
use world::{Does, World};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
const ORDERS: [Order; 3] = [Order::None, Order::Queue, Order::Keys];

fn rules(order: Order, concurrency: usize) -> Rules {
    Rules {
        concurrency: if order == Order::Queue {
            1
        } else {
            concurrency
        },
        batch: 1,
        batch_wait: SECOND / 5,
        prefetch: None,
        manual: false,
        private: false,
        order,
        retry: Policy {
            waits: vec![SECOND, 10 * SECOND, 60 * SECOND],
            repeats: 0,
            in_place: order != Order::None,
            hold: false,
            breaker: Some(12),
        },
        rate: None,
        stuck_after: 300 * SECOND,
    }
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let choices = (0..3usize, 1..6usize, 1..4usize, any::<[bool; 3]>());
    choices.prop_map(
        |(order, concurrency, batch, [fixed, paced, quick_breaker])| {
            let mut rules = rules(ORDERS[order], concurrency);
            rules.batch = if rules.order == Order::Queue {
                1
            } else {
                batch
            };
            rules.prefetch = fixed.then_some(20);
            rules.rate = paced.then_some(SECOND / 100);
            rules.retry.breaker = Some(if quick_breaker { 2 } else { 12 });
            rules
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// The world asserts the other invariants, at every command.
    #[test]
    fn through_any_faults_every_message_ends_handled_or_parked_for_its_own_fault(
        rules in any_rules(),
        faults in vec((0..4u8, 0..300u64), 0..25),
        seed: u64,
    ) {
        let mut world = World::new(rules, 120, seed);
        world.call_time = SECOND / 50;
        world.does = Box::new(|number, attempt, _| match number % 17 {
            3 => Does::Fail,
            5 | 6 if attempt < 3 => Does::Fail,
            _ => Does::Succeed,
        });
        for (fault, millis) in faults {
            world.run(Duration::from_millis(millis));
            match fault {
                0 if world.running => world.stop(),
                1 => world.lose_connection(false),
                2 => world.crash(),
                _ => world.running = true,
            }
        }
        world.running = true;
        world.run(DAY);
        prop_assert!(world.is_empty());
        let (bad, good): (BTreeSet<u64>, _) = (0..120).partition(|number| number % 17 == 3);
        prop_assert_eq!(&world.handled, &good);
        prop_assert_eq!(&world.parked, &bad.into_iter().map(|n| (n, Reason::Exhausted)).collect());
    }

    #[test]
    fn a_killer_is_parked_alone_after_four_deaths(rules in any_rules(), killer in 0..200u64, seed: u64) {
        let mut world = World::new(rules, 200, seed);
        world.does = Box::new(move |number, _, _| if number == killer { Does::Kill } else { Does::Succeed });
        world.run(DAY);
        prop_assert_eq!(world.parked, BTreeMap::from([(killer, Reason::Crashed)]));
        prop_assert_eq!((world.deaths, world.handled.len()), (4, 199));
    }

    #[test]
    fn no_second_has_more_calls_than_the_rate(mut rules in any_rules(), seed: u64) {
        rules.rate = Some(SECOND / 50);
        let mut world = World::new(rules, 400, seed);
        world.run(DAY);
        let times = Vec::from_iter(world.calls.iter().map(|(at, _)| *at));
        prop_assert!(times.windows(52).all(|calls| calls[51] - calls[0] >= SECOND));
        prop_assert_eq!(world.handled.len(), 400);
    }
}

#[test]
fn the_window_follows_the_calls_and_the_bodies() {
    let held = |call_time, bytes| {
        let mut world = World::new(rules(Order::None, 4), 2000, 1);
        (world.call_time, world.bytes) = (call_time, bytes);
        world.run(DAY);
        assert_eq!(world.calls.len(), 2000);
        world.most_held
    };
    assert_eq!(held(SECOND, 1000), 4);
    assert!((50..400).contains(&held(SECOND / 1000, 1000)));
    assert_eq!(held(SECOND / 1000, 10 << 20), 4);
}

#[test]
fn a_wide_window_is_given_back_in_order_once_the_calls_turn_slow() {
    let mut world = World::new(rules(Order::None, 1), 3000, 1);
    world.call_time = SECOND / 20_000;
    world.run(SECOND / 20);
    assert!(world.most_held > 300);
    world.call_time = SECOND;
    world.run(15 * SECOND);
    assert!(3000 - world.handled.len() - world.queue.len() <= 2);
    world.run(DAY);
    let called = world.calls.iter().map(|(_, numbers)| numbers[0]);
    assert!(called.eq(0..3000));
}

#[test]
fn an_outage_of_an_hour_parks_nothing_and_a_longer_one_is_not_trusted_for_ever() {
    for order in [Order::None, Order::Keys] {
        for (minutes, parks) in [(60, false), (120, true)] {
            let mut world = World::new(rules(order, 8), 1000, 1);
            let end = world.now + Duration::from_mins(minutes);
            world.keys = 100;
            world.does =
                Box::new(move |_, _, now| if now < end { Does::Fail } else { Does::Succeed });
            world.run(end - world.now + 10 * SECOND);
            assert_eq!(!world.parked.is_empty(), parks);
            assert_eq!(world.handled.len() + world.parked.len(), 1000);
        }
    }
}

#[test]
fn a_held_key_keeps_its_attempts_through_consumer_timeouts() {
    let mut rules = rules(Order::Keys, 2);
    rules.retry.hold = true;
    let mut world = World::new(rules, 50, 1);
    world.does = Box::new(|number, attempt, _| match (number, attempt) {
        (0, ..100) => Does::Fail,
        _ => Does::Succeed,
    });
    for _ in 0..3 {
        world.run(1800 * SECOND);
        assert_eq!(world.handled.len(), 40);
        world.lose_connection(true);
    }
    world.run(1800 * SECOND);
    assert_eq!((world.handled.len(), world.parked.len()), (50, 0));
}
