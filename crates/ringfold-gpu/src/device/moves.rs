//! Work that only moves residues: within a limb, and between the host and the device.

use ringfold_ring::{Domain, Error, Result};

use super::GpuDevice;
use super::limbs::{Limbs, limb_words};
use crate::kernels::Fixed;
use crate::queue::{Block, Task};

/// A kind of `rearrange.h`.
pub(super) enum Move {
    Automorphism(Domain, usize),
    /// To a short limb with this shift.
    Thin(u32),
}

impl GpuDevice {
    /// The word that describes the automorphism `element` of values to `source_of`.
    pub(super) fn automorphism_word(&self, element: usize, domain: Domain) -> Result<u64> {
        let ring = &self.tables.ring;
        ring.check_element(element)?;
        let spacing = ring.order() / ring.degree();
        // In the conjugate-invariant ring, an element and its negative do the same.
        let is_direct = domain == Domain::Coefficient || element % spacing == 1;
        let element = if is_direct { element } else { ring.order() - element };
        Ok(element as u64 | u64::from(ring.log_n()) << 32 | u64::from(spacing.ilog2()) << 40)
    }

    pub(super) fn rearranged(&self, over: &[usize], a: &Limbs, kind: Move) -> Result<Limbs> {
        let (words, shift) = match kind {
            Move::Automorphism(domain, element) => (
                [(domain == Domain::Coefficient).into(), self.automorphism_word(element, domain)?],
                0,
            ),
            Move::Thin(shift) => ([2, shift.into()], shift),
        };
        let (tables, length) = (&self.tables, limb_words(self.tables.ring.degree(), shift));
        let result = Block::new(over.len() * length, &tables.gpu.released);
        let mut task =
            Task::new(tables.routine(Fixed::Rearrange)?, 6, over.len(), vec![result.clone()]);
        let a = a.read_by(&mut task);
        for (position, &prime) in over.iter().enumerate() {
            task.push(tables.fields[prime].words);
            a.point(&mut task, prime)?;
            task.point(0, 8 * (position * length) as u64);
            task.push(words);
        }
        tables.queue(task)?;
        Ok(Limbs::filling(tables, over, result, shift))
    }

    pub(super) fn uploaded(&self, over: &[usize], residues: &[u64]) -> Result<Limbs> {
        let (tables, n) = (&self.tables, self.tables.ring.degree());
        Error::check_length("residues", over.len() * n, residues.len())?;
        let mut words = Vec::with_capacity(residues.len());
        for (limb, field) in residues.chunks(n).zip(over.iter().map(|&prime| tables.fields[prime]))
        {
            let prime = field.q.value();
            if limb.iter().fold(false, |unreduced, &x| unreduced | (x >= prime)) {
                return Err(Error::Residue { prime });
            }
            words.extend(limb.iter().map(|&residue| field.word(residue)));
        }
        Ok(Limbs::filling(tables, over, tables.send(&words)?, 0))
    }

    pub(super) fn downloaded(&self, over: &[usize], a: &Limbs, residues: &mut [u64]) -> Result<()> {
        let (tables, n) = (&self.tables, self.tables.ring.degree());
        Error::check_length("residues", over.len() * n, residues.len())?;
        let limbs = over.iter().map(|&prime| a.limb(prime).copied()).collect::<Result<Vec<_>>>()?;
        let mut rest = &mut *residues;
        // Whole limbs that lie one after another are one copy.
        for run in limbs
            .chunk_by(|a, b| (a.block, a.start + n, a.shift, b.shift) == (b.block, b.start, 0, 0))
        {
            let (first, words) =
                (run[0], rest.split_off_mut(..run.len() * n).expect("counted above"));
            let stored = words.len() >> first.shift;
            tables.gpu.queue()?.read(
                &a.blocks[first.block as usize],
                first.start,
                &mut words[..stored],
            )?;
            if first.shift > 0 {
                (0..n).rev().for_each(|i| words[i] = words[i >> first.shift]);
            }
        }
        for (limb, field) in
            residues.chunks_mut(n).zip(over.iter().map(|&prime| tables.fields[prime]))
        {
            limb.iter_mut().for_each(|word| *word = field.residue(*word));
        }
        Ok(())
    }
}
