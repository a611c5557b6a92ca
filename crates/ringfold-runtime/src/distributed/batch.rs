//! The batch partition: rank 0 scatters the runs in rounds, and gathers the results in order.
//!
//! No rank waits for a round to end. Each has its next arguments before it needs them, and rank 0 waits only for results
//! that are more than a round behind. So memory holds a few rounds, however long the batch is.

use std::collections::VecDeque;
use std::ops::Range;

use ringfold_ckks::Engine;
use ringfold_ir::{Datum, Result};

use super::{Order, Part, Poll, Runs, Server, Stream};
use crate::CkksDatum;
use crate::collectives::{Job, Values};
use crate::server::part_of;

/// The rounds that are sent beyond the one that rank 0 works on.
const AHEAD: usize = 2;
const ARGUMENTS: &str = "a batch's arguments";
const RESULTS: &str = "a batch's results";

impl Order {
    /// The runs of each round. The first and the last are short, since no work hides the time that they travel.
    fn rounds(&self, size: usize) -> Vec<Range<usize>> {
        let [short, long] = self.runs_at_once.map(|each| each.max(1) * size);
        let last = self.runs.saturating_sub(short).max(short).min(self.runs);
        let starts = [0].into_iter().chain((short..last).step_by(long)).chain([last, self.runs]);
        let starts: Vec<_> = starts.collect();
        starts.windows(2).map(|pair| pair[0]..pair[1]).filter(|runs| !runs.is_empty()).collect()
    }
}

/// The runs of `rank` in `round`, which is spread evenly, if it has any.
fn share(round: &Range<usize>, rank: usize, size: usize) -> Option<Range<usize>> {
    let start =
        |rank: usize| round.start + rank * (round.len() / size) + rank.min(round.len() % size);
    Some(start(rank)..start(rank + 1)).filter(|runs| !runs.is_empty())
}

fn write(engine: &Engine, runs: Runs) -> Result<Vec<u8>> {
    let datum = |part| match part {
        Part::Secret(ciphertext) => Datum::from_ciphertext(ciphertext),
        Part::Public(tensor) => tensor.into(),
    };
    let run = |parts: Vec<Part>| Datum::from_batch(parts.into_iter().map(datum).collect());
    Values::new(Some(engine)).write(&runs.into_iter().map(run).collect::<Vec<_>>())
}

fn read(engine: &Engine, bytes: &[u8]) -> Result<Runs> {
    let run = |run: &Datum| run.batch().unwrap_or_default().iter().map(part_of).collect();
    Values::new(Some(engine)).read(bytes)?.iter().map(run).collect()
}

pub(super) fn lead(
    job: &Job,
    (server, engine): (&Server, &Engine),
    order: &Order,
    Stream { source, sink, .. }: Stream<'_>,
    poll: Poll<'_>,
) -> Result<()> {
    let (size, rounds) = (job.size(), order.rounds(job.size()));
    let shares = |round: usize| {
        let runs = rounds.get(round);
        (1..size).filter_map(move |rank| Some((rank, share(runs?, rank, size)?)))
    };
    let deal = |round| {
        shares(round).try_for_each(|(rank, runs)| {
            job.send(&[rank], ARGUMENTS, &write(engine, source(runs)?)?)
        })
    };
    (0..AHEAD).try_for_each(deal)?;
    // The round and the rank of each share that is still to be handed on, with its results if they are rank 0's.
    let mut due = VecDeque::new();
    for (round, runs) in rounds.iter().enumerate() {
        deal(round + AHEAD)?;
        let own = source(share(runs, 0, size).unwrap_or_default())?;
        due.push_back((round, 0, Some(server.evaluate(&own, poll)?)));
        due.extend(shares(round).map(|(rank, _)| (round, rank, None)));
        while let Some((since, rank, results)) = due.pop_front() {
            let can_wait = round + 1 < rounds.len() && since + AHEAD > round;
            if results.is_none() && can_wait && !job.has_message(rank) {
                due.push_front((since, rank, results));
                break;
            }
            sink(results.map_or_else(|| read(engine, &job.receive(rank, RESULTS)?), Ok)?)?;
        }
    }
    Ok(())
}

pub(super) fn follow(
    job: &Job,
    (server, engine): (&Server, &Engine),
    order: &Order,
    poll: Poll<'_>,
) -> Result<()> {
    let rounds = order.rounds(job.size());
    rounds.iter().filter_map(|round| share(round, job.rank(), job.size())).try_for_each(|_| {
        let arguments = read(engine, &job.receive(0, ARGUMENTS)?)?;
        job.send(&[0], RESULTS, &write(engine, server.evaluate(&arguments, poll)?)?)
    })
}
