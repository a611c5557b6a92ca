//! `partition-model` on single linear transforms of any steps, with no keys but the whole transform's.

use ringfold_ckks::ParameterSpec;
use ringfold_compile::passes::{BYTE_SECONDS, MESSAGE_SECONDS, RANKS, share_of_rank};
use ringfold_compile::{PARAMETERS, pass_table};
use ringfold_dialects::ckks;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Binding, Program};
use ringfold_runtime::Runnable;
use ringfold_runtime::collectives::Group;

use super::fixture::{Client, function, rolled, tensor};

const PERIOD: usize = 256;

fn step_counts(program: &Program) -> Vec<usize> {
    let transforms = program.walk().filter(|op| op.name() == ckks::LINEAR_TRANSFORM);
    transforms.map(|op| ckks::attr::STEPS.require(op).unwrap().len()).collect()
}

#[test]
fn pieces_add_up_to_the_transform_whatever_gaps_its_steps_have() {
    let client = Client::with(&ParameterSpec::from_levels(9, 2, 40).build_insecure().unwrap());
    let x = Vec::from_iter((0..PERIOD).map(|i| (i as f64).sin()));
    let (mut state, mut cut, mut padded) = (1_u64, 0, 0);
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % bound
    };
    for case in 0..24 {
        // Each run of 16 steps is nearly empty, or half full, or full.
        let densities = [0; 14].map(|_| [1, 8, 16][below(3) as usize]);
        let steps = (-96..128_i64).filter(|step| below(16) < densities[(step + 96) as usize / 16]);
        let (steps, size) = (Vec::from_iter(steps), 2 + case % 5);
        let count = steps.len();
        let table = Vec::from_iter((0..count * PERIOD).map(|_| below(200) as f64 / 1e3 - 0.1));
        // Every other case takes its diagonals from an argument, by their positions.
        let (is_live, is_chained) = (case % 2 == 1, case % 3 != 0);
        let positions = Vec::from_iter((0..table.len()).map(|index| index as f64));
        let diagonals = if is_live { "%d = ringfold_tensor.gather %w %t" } else { "%d = ref t" };
        let body = format!(
            "%t = ref t :: !public
             {diagonals} :: !public
             %y = ringfold_ckks.linear_transform %x %d {{steps = {steps:?}, baby_count = 16, chained = {is_chained}}} :: !ct
             %z = ckks.rescale %y :: !ct
             return %z"
        );
        let whole = function(&[("%x", "!ct0"), ("%w", "!public")], &body);
        let mut source = Compilation::new(whole.clone());
        let module = source.program.module().id();
        let attributes = source.program.attributes_mut(module);
        RANKS.set(attributes, size);
        MESSAGE_SECONDS.set(attributes, 0.0);
        BYTE_SECONDS.set(attributes, 0.0);
        source.workspace.insert(PARAMETERS, client.engine.parameters().clone());
        let material = tensor(&[count, PERIOD], if is_live { &positions } else { &table });
        source.material_bindings.insert("t".into(), Binding::new(material));
        let pipeline = pass_table().pipeline("assign-ckks-state,partition-model").unwrap();
        let partitioned = pipeline.run(&source).unwrap();
        let counts = step_counts(&partitioned.program);
        cut += usize::from(counts.len() > 1);
        padded += usize::from(counts.iter().sum::<usize>() > count);

        let keyed = client.workspace(&whole);
        let results = Group::on_threads(size, |group| {
            let (share, mut workspace) =
                (share_of_rank(&partitioned, group.rank()).unwrap(), keyed.clone());
            let arguments =
                (group.rank() == 0).then(|| vec![client.encrypt(&x), table.clone().into()]);
            workspace.add_materials(share.material_bindings.clone()).set_resource("group", group);
            share.program.run(arguments.unwrap_or_default(), &workspace, share.entry())
        });
        let slot = |i| (0..count).map(|k| table[k * PERIOD + i] * rolled(&x, steps[k], i)).sum();
        client.check(&results[0].as_ref().unwrap()[0], (0..PERIOD).map(slot));
    }
    assert!(cut >= 20 && padded >= 5, "{cut} were cut, and {padded} had gaps to close");
}
