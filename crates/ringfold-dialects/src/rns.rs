//! `fhelium_rns` and `ringfold_rns`: arithmetic on residues, the parts of a ciphertext, and the steps of key switching.

use ringfold_ir::{Dialect, OpRef, Result, Type};

use crate::Expect::{Any, Key, Public, Residues};
use crate::ckks::constructors;
use crate::define::{Definition, TABLES, define, ensure, many, names, one};
use crate::{Port, State};

names! {
    DIALECT = "fhelium_rns";
    EXTENSION = "ringfold_rns";
    BUNDLE = "fhelium_rns.bundle";
    PARAMETERS = "fhelium_rns.parameters";
    ADD_STANDARD = "fhelium_rns.add_standard";
    SUBTRACT_STANDARD = "fhelium_rns.subtract_standard";
    MONTGOMERY_MULTIPLY = "fhelium_rns.montgomery_multiply";
    ADD_MONTGOMERY_LAZY = "fhelium_rns.add_montgomery_lazy";
    NEGATE_STANDARD = "fhelium_rns.negate_standard";
    STANDARD_TO_MONTGOMERY = "fhelium_rns.standard_to_montgomery";
    MONTGOMERY_TO_STANDARD = "fhelium_rns.montgomery_to_standard";
    SUM_STANDARD_BATCH = "fhelium_rns.sum_standard_batch";
    ADD_PLAINTEXT = "fhelium_rns.add_plaintext";
    MULTIPLY_PLAINTEXT = "fhelium_rns.multiply_plaintext";
    MONTGOMERY_WEIGHTED_SUM = "fhelium_rns.montgomery_weighted_sum";
    MONTGOMERY_WEIGHTED_SUMS = "fhelium_rns.montgomery_weighted_sums";
    RESCALE_DROP_LEADING_PRIMES = "fhelium_rns.rescale_drop_leading_primes";
    EXTRACT_COMPONENT = "fhelium_rns.extract_component";
    PACK_TWO_COMPONENTS = "fhelium_rns.pack_two_components";
    PACK_THREE_COMPONENTS = "fhelium_rns.pack_three_components";
    HYBRID_MODUP_DIGIT = "fhelium_rns.hybrid_modup_digit";
    KEY_SWITCH_DIGIT_PRODUCT = "fhelium_rns.key_switch_digit_product";
    MODDOWN_QP_TO_Q = "fhelium_rns.moddown_qp_to_q";
    MODDOWN_NTT_QP_TO_Q = "fhelium_rns.moddown_ntt_qp_to_q";
    COEFFICIENT_AUTOMORPHISM = "fhelium_rns.coefficient_automorphism";
    RESTRICT_DEPTH = "fhelium_rns.restrict_depth";
    REINTERPRET_SCALE = "fhelium_rns.reinterpret_scale";
    RAISE = "ringfold_rns.raise";
    ADD_SCALAR = "ringfold_rns.add_scalar";
    MULTIPLY_SCALAR = "ringfold_rns.multiply_scalar";
    MULTIPLY_INTEGER = "ringfold_rns.multiply_integer";
    ENCODE_DIAGONALS = "ringfold_rns.encode_diagonals";
}

/// The material symbol that stands for the moduli and tables of whichever engine runs a program.
pub const PARAMETERS_SYMBOL: &str = "rns-parameters";

/// The attributes.
pub mod attr {
    use crate::Domain;
    pub use crate::ckks::attr::{
        GROUP_COUNT, INPUT_DOMAIN, INTEGER_SCALAR, MODULUS_BASIS, OUTPUT_DOMAIN, ROUNDING, SCALAR,
        SCALAR_SCALE, SCALE, STEPS, TARGET_DEPTH, TERM_COUNT,
    };

    crate::attribute::attributes! {
        /// The batch axis to sum over.
        DIM: i64 = "dim";
        /// The domain of both terms of a sum.
        POLYNOMIAL_DOMAIN: Domain = "polynomial_domain";
        /// The number of primes that a rescale divides by.
        DROP_COUNT: usize = "drop_count";
        /// The position of a polynomial in its ciphertext.
        COMPONENT: usize = "component";
        /// The digit of the source to extend.
        DIGIT_INDEX: usize = "digit_index";
        /// The digit of the key to multiply by.
        KEY_DIGIT_INDEX: usize = "key_digit_index";
        /// What the key is for.
        KEY_ROLE: String = "key_role";
        /// The exponent `g` of the map from `X` to `X^g`.
        GALOIS_ELEMENT: usize = "galois_element";
    }
}

/// The CKKS operation that the RNS or NTT operation `name` is, when it works on whole ciphertexts.
#[doc(hidden)]
pub fn ckks_counterpart(name: &str) -> Option<&'static str> {
    use crate::{ckks, ntt};
    Some(match name {
        ADD_STANDARD => ckks::ADD,
        SUBTRACT_STANDARD => ckks::SUBTRACT,
        NEGATE_STANDARD => ckks::NEGATE,
        ADD_PLAINTEXT => ckks::ADD_PLAINTEXT,
        MULTIPLY_PLAINTEXT => ckks::MULTIPLY_PLAINTEXT,
        ADD_SCALAR => ckks::ADD_SCALAR,
        MULTIPLY_SCALAR => ckks::MULTIPLY_SCALAR,
        MULTIPLY_INTEGER => ckks::MULTIPLY_INTEGER_SCALAR,
        REINTERPRET_SCALE => ckks::REINTERPRET_SCALE,
        ntt::FORWARD_FROM_STANDARD => ckks::TO_NTT,
        ntt::INVERSE_TO_STANDARD => ckks::FROM_NTT,
        _ => return None,
    })
}

/// The bundle type with the facts in `state`.
pub fn bundle_type(state: &State) -> Type {
    state.to_type(BUNDLE)
}

constructors! {
    /// `lhs + rhs`.
    add_standard(lhs, rhs, parameters) => ADD_STANDARD;
    /// `lhs - rhs`.
    subtract_standard(lhs, rhs, parameters) => SUBTRACT_STANDARD;
    /// `lhs * rhs`, residue by residue.
    montgomery_multiply(lhs, rhs, parameters) => MONTGOMERY_MULTIPLY;
    /// `lhs + rhs`, perhaps not fully reduced.
    add_montgomery_lazy(lhs, rhs, parameters) => ADD_MONTGOMERY_LAZY;
    /// `-value`.
    negate_standard(value, parameters) => NEGATE_STANDARD;
    /// `ciphertext + plaintext`.
    add_plaintext(ciphertext, plaintext, parameters) => ADD_PLAINTEXT;
    /// `ciphertext * plaintext`.
    multiply_plaintext(ciphertext, plaintext, parameters) => MULTIPLY_PLAINTEXT;
    /// `value` divided by `count` of its primes.
    rescale_drop_leading_primes(value; count: usize = DROP_COUNT) => RESCALE_DROP_LEADING_PRIMES;
    /// One polynomial of `value`.
    extract_component(value; component: usize = COMPONENT) => EXTRACT_COMPONENT;
    /// The ciphertext of two polynomials.
    pack_two_components(first, second) => PACK_TWO_COMPONENTS;
    /// The ciphertext of three polynomials.
    pack_three_components(first, second, third) => PACK_THREE_COMPONENTS;
    /// One digit of `source`, over the primes of Q and P.
    hybrid_modup_digit(source; digit: usize = DIGIT_INDEX) => HYBRID_MODUP_DIGIT;
    /// `digit` times one digit of `key`.
    key_switch_digit_product(digit, key, parameters; index: usize = KEY_DIGIT_INDEX) => KEY_SWITCH_DIGIT_PRODUCT;
    /// `value` divided by P, in the coefficient domain.
    moddown_qp_to_q(value) => MODDOWN_QP_TO_Q;
    /// `value` divided by P, in the NTT domain.
    moddown_ntt_qp_to_q(value) => MODDOWN_NTT_QP_TO_Q;
    /// `value` with `X^element` for `X`.
    coefficient_automorphism(value, parameters; element: usize = GALOIS_ELEMENT) => COEFFICIENT_AUTOMORPHISM;
    /// `value` with only the primes of `depth`.
    restrict_depth(value; depth: usize = TARGET_DEPTH) => RESTRICT_DEPTH;
    /// The same residues, taken to have `scale`.
    reinterpret_scale(value; scale: f64 = SCALE) => REINTERPRET_SCALE;
    /// `value` times P, over the primes of Q and P.
    raise(value) => RAISE;
}

pub(crate) const VALUE: Port = one("value", Residues);
pub(crate) const MODULI: Port = one("parameters", Any);

pub(crate) fn dialect() -> Dialect {
    let all = arithmetic().into_iter().chain(composition()).chain(basis_changes());
    let dialect = Dialect::new(DIALECT).with_open_type(BUNDLE).with_open_type(PARAMETERS);
    dialect.with_operations(all.map(|spec| spec.gives(Residues).finish()))
}

pub(crate) fn extension() -> Dialect {
    let spec =
        |name, summary| define(name, "residue arithmetic", summary).takes(&[VALUE]).gives(Residues);
    let summary = "Diagonals, each rolled back by its step, encoded to multiply a ciphertext.";
    let operations = [
        spec(RAISE, "Residues times P, over Q and P; a division by P undoes it exactly."),
        spec(ADD_SCALAR, "A number, at the value's scale, added to the first component.")
            .needs(attr::SCALAR),
        spec(MULTIPLY_SCALAR, "Every component times a number that is rounded at a scale.")
            .needs(attr::SCALAR)
            .allows(attr::SCALAR_SCALE),
        spec(MULTIPLY_INTEGER, "Every component times an integer.").needs(attr::INTEGER_SCALAR),
        define(ENCODE_DIAGONALS, "preparation", summary)
            .takes(&[one("diagonals", Public), one("ciphertext", Residues)])
            .gives_many(Residues)
            .needs(attr::STEPS)
            .allows(attr::MODULUS_BASIS)
            .validator(|op| {
                let (steps, results) = (attr::STEPS.require(op)?.len(), op.results().len());
                ensure(op, steps == results, || format!("has {steps} steps but {results} results"))
            }),
    ];
    Dialect::new(EXTENSION).with_operations(operations.map(Definition::finish))
}

fn arithmetic() -> Vec<Definition> {
    let spec =
        |name, summary, ports: &[Port]| define(name, "residue arithmetic", summary).takes(ports);
    let pair = [one("lhs", Residues), one("rhs", Residues), MODULI];
    let mixed = [one("ciphertext", Residues), one("plaintext", Residues), MODULI];
    let terms = [MODULI, many("terms", Residues)];
    let single = [VALUE, MODULI];
    vec![
        spec(ADD_STANDARD, "The sum modulo each prime.", &pair),
        spec(SUBTRACT_STANDARD, "The difference modulo each prime.", &pair),
        spec(MONTGOMERY_MULTIPLY, "The product of Montgomery residues.", &pair),
        spec(ADD_MONTGOMERY_LAZY, "The sum of Montgomery residues, perhaps not reduced.", &pair),
        spec(NEGATE_STANDARD, "The negative modulo each prime.", &single),
        spec(STANDARD_TO_MONTGOMERY, "Residues times the Montgomery radix.", &single),
        spec(MONTGOMERY_TO_STANDARD, "Residues divided by the Montgomery radix.", &single),
        spec(SUM_STANDARD_BATCH, "The sum over one axis of a batch.", &single).needs(attr::DIM),
        spec(ADD_PLAINTEXT, "A plaintext added to the first component.", &mixed)
            .allows(attr::POLYNOMIAL_DOMAIN),
        spec(MULTIPLY_PLAINTEXT, "Every component times a plaintext.", &mixed),
        spec(MONTGOMERY_WEIGHTED_SUM, "A sum of ciphertexts, each times a plaintext.", &terms)
            .needs(attr::TERM_COUNT)
            .structure(|op| check_terms(op, Some(1))),
        spec(MONTGOMERY_WEIGHTED_SUMS, "A batch of weighted sums of the same ciphertexts.", &terms)
            .needs(attr::TERM_COUNT)
            .needs(attr::GROUP_COUNT)
            .structure(|op| check_terms(op, attr::GROUP_COUNT.get(op)?)),
    ]
}

fn composition() -> Vec<Definition> {
    let spec = |name, summary, ports: &[Port]| define(name, "components", summary).takes(ports);
    let parts = [one("first", Residues), one("second", Residues), one("third", Residues)];
    vec![
        spec(EXTRACT_COMPONENT, "One polynomial of a ciphertext.", &[VALUE]).needs(attr::COMPONENT),
        spec(PACK_TWO_COMPONENTS, "The ciphertext of two polynomials.", &parts[..2]),
        spec(PACK_THREE_COMPONENTS, "The ciphertext of three polynomials.", &parts),
    ]
}

fn basis_changes() -> Vec<Definition> {
    let switching =
        |name, summary, ports: &[Port]| define(name, "key switching", summary).takes(ports);
    let depth = |name, summary| define(name, "depth", summary).takes(&[VALUE]);
    let product = [one("digit", Residues), one("key", Key), MODULI];
    vec![
        switching(HYBRID_MODUP_DIGIT, "One digit of a polynomial, over Q and P.", &[VALUE, TABLES])
            .needs(attr::DIGIT_INDEX),
        switching(KEY_SWITCH_DIGIT_PRODUCT, "A digit times both polynomials of a key's.", &product)
            .needs(attr::KEY_DIGIT_INDEX)
            .allows(attr::KEY_ROLE),
        switching(MODDOWN_QP_TO_Q, "Coefficients divided by P and rounded.", &[VALUE, TABLES]),
        switching(MODDOWN_NTT_QP_TO_Q, "NTT values divided by P and rounded.", &[VALUE, TABLES]),
        switching(COEFFICIENT_AUTOMORPHISM, "Polynomials with `X^g` for `X`.", &[VALUE, MODULI])
            .needs(attr::GALOIS_ELEMENT)
            .validator(|op| {
                let element = attr::GALOIS_ELEMENT.require(op)?;
                ensure(op, element % 2 == 1, || {
                    format!("galois_element must be odd, not {element}")
                })
            }),
        depth(RESCALE_DROP_LEADING_PRIMES, "Residues divided by their next primes and rounded.")
            .takes(&[TABLES])
            .needs(attr::DROP_COUNT)
            .allows(attr::ROUNDING)
            .allows(attr::INPUT_DOMAIN)
            .allows(attr::OUTPUT_DOMAIN),
        depth(RESTRICT_DEPTH, "Only the residues of a greater depth.").needs(attr::TARGET_DEPTH),
        depth(REINTERPRET_SCALE, "The same residues, taken to have another scale.")
            .needs(attr::SCALE),
    ]
}

/// The terms are `term_count` ciphertexts, and then as many plaintexts for each of the `groups`.
fn check_terms(op: OpRef<'_>, groups: Option<usize>) -> Result<()> {
    let (Some(terms), Some(groups)) = (attr::TERM_COUNT.get(op)?, groups) else { return Ok(()) };
    let found = op.operands().len().saturating_sub(1);
    ensure(op, terms > 0 && groups > 0 && terms.checked_mul(groups + 1) == Some(found), || {
        format!("has {found} terms for {terms} ciphertexts and {groups} x {terms} plaintexts")
    })
}

/// Whether `op` is of the RNS or the NTT level.
pub fn is_on_residues(op: ringfold_ir::OpRef<'_>) -> bool {
    [DIALECT, EXTENSION, crate::ntt::DIALECT].contains(&op.dialect())
}
