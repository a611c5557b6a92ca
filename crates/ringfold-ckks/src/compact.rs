//! A ciphertext in the fewest bytes that its last reader needs.
//!
//! Its modulus is switched to 2^`bits`, which keeps the upper bits of each coefficient. Slots that repeat after `period`
//! lie in every (slots / `period`)-th coefficient, so only those of `c0` are kept, with all of `c1`. The stored form is
//! these numbers, `c1` first, each in `bits` bits with the least significant first.
//!
//! A second ciphertext, the *guest*, can use the coefficients that lie between: it is multiplied by X and added to its host.
//! The two then have one `c1`, which is stored with the host.
//!
//! These steps work on ciphertexts alone, so they tell nothing that those do not.

use ringfold_ring::Modulus;

use crate::rns::{Basis, Polynomial};
use crate::stored::{check_length, pack_bits, unpack_bits};
use crate::{Ciphertext, Domain, Engine, Error, Identity, Parameters, Result};

/// The rounding of 64-bit fractions stays under the last of so many bits.
const MOST_BITS: u32 = 56;
/// With these, a ciphertext takes at most 40 times the memory of its stored form.
const LEAST_BITS: u32 = 16;
const MOST_LIMBS: usize = 5;
/// The share of the noise that may be added which a host and its guest may add to each other.
const NEIGHBOUR_SHARE: f64 = 0.5;

/// What is kept of a ciphertext.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    /// The bits of each coefficient.
    pub bits: u32,
    /// The slots after which its values repeat.
    pub period: usize,
    /// Its scale: a whole multiple of the ciphertext's, so that no bit is spent on room that the values do not need.
    pub scale: f64,
    /// Whether it is the guest of another.
    pub is_guest: bool,
}

/// What the reader of a ciphertext needs of it.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The slots after which its values repeat.
    pub period: usize,
    /// The size of the values that it must have room for.
    pub size: f64,
    /// The deviation of the noise that it has in a slot.
    pub noise: f64,
    /// That of the noise which may be added.
    pub deviation: f64,
}

impl Compaction {
    /// The smallest one that meets `needs` for a ciphertext at this depth and scale, if there is one.
    pub fn least(
        parameters: &Parameters,
        (depth, scale): (usize, f64),
        needs: Needs,
    ) -> Option<Self> {
        let log_q = parameters.log_q(depth);
        let factor = (log_q - (2.0 * needs.size.max(1.0) * scale).log2()).exp2();
        let scale = scale * (0.99 * factor).floor().max(1.0);
        let bits = least_bits(parameters, (depth, scale), needs);
        let own = Self { bits, period: needs.period, scale, is_guest: false };
        own.check_at(parameters, depth).is_ok().then_some(own)
    }

    /// Those of a host and its guest, which are at `depth` and have these scales and needs, if neither is too noisy for the other
    /// and the two are then smaller.
    pub fn of_pair(
        parameters: &Parameters,
        depth: usize,
        pair: [(f64, Needs); 2],
    ) -> Option<[Self; 2]> {
        let [host, most] =
            pair.map(|(scale, needs)| Self::least(parameters, (depth, scale), needs));
        let (host, most, [(_, own), (scale, other)]) = (host?, most?, pair);
        // Noise fills all coefficients evenly, and a reader averages that over the repeats.
        let bears = |(needs, scale): (Needs, f64), noise: f64| {
            noise * (needs.period as f64 / parameters.slots() as f64).sqrt()
                <= NEIGHBOUR_SHARE * needs.deviation * scale
        };
        let scales = (0..).map(|step| scale * 1.25_f64.powi(step).floor());
        let (scale, bits) = (scales.take_while(|&it| it < most.scale).chain([most.scale]))
            .filter(|&scale| {
                bears((own, host.scale), other.noise * scale)
                    && bears((other, scale), own.noise * host.scale)
            })
            .map(|scale| (scale, least_bits(parameters, (depth, scale), other).max(host.bits)))
            .min_by_key(|&(_, bits)| bits)?;
        let pair = [Self { bits, ..host }, Self { bits, scale, is_guest: true, ..most }];
        let bytes = |both: [Self; 2]| both[0].bytes(parameters) + both[1].bytes(parameters);
        let fits = host.stride(parameters) > 1 && pair[1].check(parameters).is_ok();
        (fits && bytes(pair) < bytes([host, most])).then_some(pair)
    }

    /// Refuses figures that no ciphertext of `parameters` can have.
    pub fn check(self, parameters: &Parameters) -> Result<()> {
        let Self { bits, period, scale, is_guest } = self;
        let fits = period.is_power_of_two()
            && period <= parameters.slots() >> u8::from(is_guest)
            && !(is_guest && parameters.has_real_slots());
        if fits && (LEAST_BITS..=MOST_BITS).contains(&bits) && scale >= 1.0 && scale.is_finite() {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!(
            "no compact ciphertext has {bits} bits, the period {period} and the scale {scale}"
        )))
    }

    /// The same for a ciphertext at `depth`.
    pub fn check_at(self, parameters: &Parameters, depth: usize) -> Result<()> {
        parameters.check_depth(depth)?;
        if parameters.limbs(depth) > MOST_LIMBS {
            return Err(Error::InvalidArgument(format!(
                "no compact ciphertext has more than {MOST_LIMBS} primes"
            )));
        }
        self.check(parameters)
    }

    /// The size of the stored form.
    pub fn bytes(self, parameters: &Parameters) -> usize {
        (self.count(parameters) * self.bits as usize).div_ceil(64) * 8
    }

    fn stride(self, parameters: &Parameters) -> usize {
        parameters.slots() / self.period
    }

    fn count(self, parameters: &Parameters) -> usize {
        self.mask_count(parameters) + parameters.degree() / self.stride(parameters)
    }

    fn mask_count(self, parameters: &Parameters) -> usize {
        if self.is_guest { 0 } else { parameters.degree() }
    }

    /// The whole number by which `a` is multiplied.
    fn factor(self, a: &Ciphertext) -> f64 {
        (self.scale / a.scale()).round().max(1.0)
    }
}

/// The bits with which a ciphertext at this depth and scale gains no more noise than `needs` allow.
fn least_bits(parameters: &Parameters, (depth, scale): (usize, f64), needs: Needs) -> u32 {
    let noise =
        parameters.rescale_noise(2) * (needs.period as f64 / parameters.slots() as f64).sqrt();
    // Switching back rounds once more, unless no bit was dropped.
    let step = ((needs.deviation * scale / noise).powi(2) - 1.0).max(1.0).sqrt();
    (parameters.log_q(depth) - step.log2()).ceil().max(LEAST_BITS.into()) as u32
}

impl Engine {
    /// One ciphertext that holds a host and its guest, once with the scale of each.
    pub fn join(&self, [host, guest]: [(&Ciphertext, Compaction); 2]) -> Result<[Ciphertext; 2]> {
        let mut monomial = vec![0.0; self.parameters().degree()];
        monomial[1] = 1.0;
        let monomial = self.rns().lift(&monomial, guest.0.depth(), Basis::Q)?;
        let monomial = self.rns().to_domain(&monomial, Domain::Ntt)?;
        let scaled = |(a, kept): (&Ciphertext, Compaction), component| {
            let component = self.rns().to_domain(component, Domain::Ntt)?;
            self.rns().multiply_rounded(&component, kept.factor(a))
        };
        let sum = |(own, other)| {
            self.rns()
                .add(&scaled(host, own)?, &self.rns().multiply(&scaled(guest, other)?, &monomial)?)
        };
        let sums = two_components(host.0)?.iter().zip(two_components(guest.0)?).map(sum);
        let sums = sums.collect::<Result<Vec<_>>>()?;
        let with_scale =
            |scale| Ciphertext::from_components(sums.clone(), scale, host.0.secret_id());
        Ok([with_scale(host.1.scale)?, with_scale(guest.1.scale)?])
    }

    /// The stored form of `a`. What [`unpack_compact`](Self::unpack_compact) gives is stored as the same bytes.
    pub fn pack_compact(&self, a: &Ciphertext, compaction: Compaction) -> Result<Vec<u8>> {
        let (parameters, Compaction { bits, is_guest, .. }) = (self.parameters(), compaction);
        compaction.check(parameters)?;
        let ([body, mask], moduli) = (two_components(a)?, moduli(parameters, a.depth()));
        let mut numbers = Vec::with_capacity(compaction.count(parameters));
        let first = usize::from(is_guest);
        for (component, stride) in
            [(mask, 1), (body, compaction.stride(parameters))].into_iter().skip(first)
        {
            let scaled = self.rns().multiply_rounded(component, compaction.factor(a))?;
            let residues =
                self.rns().download(&self.rns().to_domain(&scaled, Domain::Coefficient)?)?;
            // By the Chinese remainder theorem, x / Q is the sum over the primes of (x / (Q / q) mod q) / q, modulo 1.
            let mut fractions = vec![1_u64 << (63 - bits); parameters.degree() / stride];
            for (limb, q) in residues.chunks(parameters.degree()).zip(&moduli) {
                let others = moduli.iter().filter(|other| other.value() != q.value());
                let cofactor =
                    others.fold(1, |product, other| q.mul(product, q.reduce(other.value())));
                let weight = q.inverse(cofactor);
                for (sum, &residue) in
                    fractions.iter_mut().zip(limb[first..].iter().step_by(stride))
                {
                    let share = (u128::from(q.mul(residue, weight)) << 64) / u128::from(q.value());
                    *sum = sum.wrapping_add(share as u64);
                }
            }
            numbers.extend(fractions.into_iter().map(|fraction| fraction >> (64 - bits)));
        }
        let mut bytes = Vec::with_capacity(compaction.bytes(parameters));
        pack_bits(&numbers, bits as usize, &mut bytes);
        Ok(bytes)
    }

    /// A ciphertext at `depth` for the stored form. A guest needs its `host`, as this function gave it.
    ///
    /// Only [`decode_compact`](Self::decode_compact) reads its decryption.
    pub fn unpack_compact(
        &self,
        bytes: &[u8],
        (depth, secret_id): (usize, Identity),
        compaction: Compaction,
        host: Option<&Ciphertext>,
    ) -> Result<Ciphertext> {
        let (parameters, Compaction { bits, scale, is_guest, .. }) =
            (self.parameters(), compaction);
        compaction.check_at(parameters, depth)?;
        check_length("ciphertext", compaction.bytes(parameters) as u64, bytes)?;
        let mut numbers = vec![0; compaction.count(parameters)];
        unpack_bits(bytes, bits as usize, &mut numbers);
        let (mask, body) = numbers.split_at(compaction.mask_count(parameters));
        let moduli = moduli(parameters, depth);
        let low_bits = moduli.iter().fold(1_u64, |product, q| product.wrapping_mul(q.value()));
        // The integer nearest to r Q / 2^bits is (r Q - e) / 2^bits, for the centred remainder e.
        let remainder = |r: u64| (r.wrapping_mul(low_bits) << (64 - bits)) as i64 >> (64 - bits);
        let polynomial = |numbers: &[u64]| -> Result<Polynomial> {
            let mut residues = vec![0; moduli.len() * parameters.degree()];
            for (limb, q) in residues.chunks_mut(parameters.degree()).zip(&moduli) {
                let weight = q.neg(q.inverse(q.reduce(1 << bits)));
                let kept = limb[usize::from(is_guest)..].iter_mut();
                for (residue, &r) in kept.step_by(parameters.degree() / numbers.len()).zip(numbers)
                {
                    *residue = q.mul(q.reduce_signed(remainder(r)), weight);
                }
            }
            let coefficients =
                self.rns().upload(&residues, depth, Basis::Q, Domain::Coefficient)?;
            self.rns().to_domain(&coefficients, Domain::Ntt)
        };
        let mask = match host.filter(|host| host.depth() == depth) {
            _ if !is_guest => polynomial(mask)?,
            Some(host) => two_components(host)?[1].clone(),
            None => {
                return Err(Error::InvalidArgument("a guest needs a host at its own depth".into()));
            }
        };
        Ciphertext::from_components(vec![polynomial(body)?, mask], scale, secret_id)
    }
}

fn two_components(a: &Ciphertext) -> Result<&[Polynomial; 2]> {
    let refusal = |_| Error::InvalidArgument("only two components can be made compact".into());
    a.components().try_into().map_err(refusal)
}

fn moduli(parameters: &Parameters, depth: usize) -> Vec<Modulus> {
    parameters.primes()[parameters.prime_ids(depth)]
        .iter()
        .copied()
        .filter_map(Modulus::new)
        .collect()
}
