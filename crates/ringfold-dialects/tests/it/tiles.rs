//! Layouts and nests of loops, as text and as places.

use ringfold_dialects::tiles::{Layout, Nest, PADDING, Weights};

use crate::programs::{tensor, vector};

#[test]
fn a_layout_puts_each_element_where_its_text_says() {
    const P: u32 = PADDING;
    let cases: [(&str, &[&[u32]]); 5] = [
        ("2=2:4 3=3:1 period=8", &[&[0, 1, 2, P, 3, 4, 5, P]]),
        ("2=2:1 3=2:t1,2:2 period=4", &[&[0, 3, 1, 4], &[2, 5, P, P]]),
        ("3=3:-1 period=4 offset=3", &[&[P, 2, 1, 0]]),
        ("2=2:2 period=8 copies=2:1", &[&[0, 0, 1, 1, P, P, P, P]]),
        ("2=2:1 2=2:t1 period=2 skew=1,0,2", &[&[0, 3], &[1, 2]]),
    ];
    for (text, tiles) in cases {
        let layout: Layout = text.parse().unwrap();
        assert_eq!(layout.to_string(), text);
        assert_eq!(Vec::from_iter((0..layout.tiles()).map(|tile| layout.table(tile))), tiles);
        for element in 0..layout.elements() {
            let place = layout.place(element);
            assert_eq!(tiles[place.tile as usize][place.slot as usize], element as u32, "{text}");
        }
    }
}

#[test]
fn a_faulty_layout_is_refused_with_its_cause() {
    for (text, cause) in [
        ("4=4:1 period=3", "power of two"),
        ("4=4:2 period=4", "within its period"),
        ("4=2:1 period=4", "digits for every index"),
        ("2=2:1 2=2:1 period=4", "each stride to pass"),
        ("2=2:1 period=4 copies=2:1", "each stride to pass"),
        ("2=2:t2 period=1", "without gaps"),
        ("2=2:1 period=2 skew=0,0,2", "along two axes"),
        ("2=2:x period=2", "no part of a layout"),
        ("2=0:1 period=2", "digits for every index"),
    ] {
        let fault = text.parse::<Layout>().unwrap_err().to_string();
        assert!(fault.contains(cause), "{text}: {fault}");
    }
}

#[test]
fn a_nest_computes_what_its_text_says() {
    // A matrix of 2 x 3 times the vector, twice.
    let text = "out=2:1 run=2:1:0:3; in=3:1 run=3:0:1:1";
    let (nest, weights) = (Nest::parse(text, &[], 2.0).unwrap(), vector(&[1., 2., 3., 4., 5., 6.]));
    assert_eq!(nest.to_text().0, text);
    assert_eq!(nest.apply(&weights.into(), &[1., 10., 100.]).unwrap(), [642., 1308.]);
    assert!(nest.apply(&Weights::one(), &[1., 10., 100.]).is_err());

    let table = [tensor(&[2, 4], &[0., 1., 0., 0.5, 1., 0., 0., -1.])];
    let nest = Nest::parse("out=2:1 in=2:1 table", &table, 1.0).unwrap();
    assert_eq!(nest.apply(&Weights::one(), &[3., 8.]).unwrap(), [4., -3.]);
    for faulty in ["out=2:1 run=3:1:0:0", "out=2:2 run=2:2:0:0", "out=2:1 table", "out=2:1"] {
        assert!(Nest::parse(faulty, &[], 1.0).is_err(), "{faulty}");
    }
    for (run, count) in [("run=1:0:0:0;", 200_000), ("run=60000000:1:0:0;", 2)] {
        assert!(
            Nest::parse(&run.repeat(count), &[], 1.0).unwrap_err().to_string().contains("may have")
        );
    }
}
