//! The device's own limb-wise work, as regions. Its kernels are generated as a user's are.

use ringfold_ring::Domain::{self, Coefficient, Ntt};
use ringfold_ring::region::{Node, Region, Summand};

/// Inputs are `a`, `b` and so on, and the scalar is `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    /// `a` in this domain.
    Transform(Domain),
    Add,
    Subtract,
    Negate,
    Multiply,
    MultiplyAdd,
    MultiplyScalar,
    AddScalar(Domain),
    Tensor,
    /// `(a - b) c`, with `a` in this domain and `b` as coefficients.
    Quotient(Domain),
}

impl Formula {
    pub const ALL: [Self; 13] = [
        Self::Transform(Ntt),
        Self::Transform(Coefficient),
        Self::Add,
        Self::Subtract,
        Self::Negate,
        Self::Multiply,
        Self::MultiplyAdd,
        Self::MultiplyScalar,
        Self::AddScalar(Ntt),
        Self::AddScalar(Coefficient),
        Self::Tensor,
        Self::Quotient(Ntt),
        Self::Quotient(Coefficient),
    ];

    /// Where the domain makes no difference to the kernel, it is the NTT's.
    pub fn region(self) -> Region {
        let minus = |value| Summand { is_negated: true, ..Summand::of(value) };
        let scaled = |value| Node::Sum(vec![Summand { scalar: Some(0), ..Summand::of(value) }]);
        let difference = |a, b| Node::Sum(vec![Summand::of(a), minus(b)]);
        let (inputs, work): (&[Domain], _) = match self {
            Self::Transform(Ntt) => (&[Coefficient], vec![Node::Transform(0)]),
            Self::Transform(Coefficient) => (&[Ntt], vec![Node::Transform(0)]),
            Self::Add => (&[Ntt; 2], vec![Node::Sum(vec![Summand::of(0), Summand::of(1)])]),
            Self::Subtract => (&[Ntt; 2], vec![difference(0, 1)]),
            Self::Negate => (&[Ntt], vec![Node::Sum(vec![minus(0)])]),
            Self::Multiply => (&[Ntt; 2], vec![Node::Product(0, 1, None)]),
            Self::MultiplyAdd => (&[Ntt; 3], vec![Node::Product(0, 1, Some(2))]),
            Self::MultiplyScalar => (&[Ntt], vec![scaled(0)]),
            Self::AddScalar(domain) => (&[domain], vec![Node::AddScalar(0, 0)]),
            Self::Tensor => {
                let products = [(0, 3, None), (0, 2, None), (1, 2, Some(4)), (1, 3, None)];
                (&[Ntt; 4], products.map(|(a, b, c)| Node::Product(a, b, c)).into())
            }
            Self::Quotient(Ntt) => {
                (&[Ntt, Coefficient], vec![Node::Transform(1), difference(0, 2), scaled(3)])
            }
            Self::Quotient(Coefficient) => (&[Coefficient; 2], vec![difference(0, 1), scaled(2)]),
        };
        let inputs =
            inputs.iter().enumerate().map(|(position, &domain)| Node::Input(position, domain));
        let nodes: Vec<_> = inputs.chain(work).collect();
        let outputs =
            Vec::from_iter(nodes.len() - if self == Self::Tensor { 3 } else { 1 }..nodes.len());
        Region::new(&nodes, &outputs).expect("each formula is well made")
    }
}
