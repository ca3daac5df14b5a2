//! Runs each target on its seeds, and on the inputs in `regressions/` that once found a fault.

use std::fs;
use std::panic;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fuzz::{Refusals, TARGETS};

#[test]
fn seeds_are_accepted_and_mended_faults_stay_mended() {
    testkit::isolated(|| {
        // The server catches panics, on threads of its own.
        static PANICS: AtomicUsize = AtomicUsize::new(0);
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(1, Relaxed);
            report(panic);
        }));

        let mut refused = Vec::new();
        for target in TARGETS {
            for (number, seed) in (target.seeds)().iter().enumerate() {
                let mut refusals = Refusals::default();
                (target.run)(seed, &mut refusals);
                refused.extend(
                    refusals.0.iter().map(|why| format!("{} {number}: {why}", target.name)),
                );
            }
        }
        assert!(refused.is_empty(), "seeds were refused:\n{}", refused.join("\n"));

        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions");
        for file in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            let target = TARGETS.iter().find(|it| name.starts_with(&format!("{}-", it.name)));
            eprintln!("replaying {name}");
            (target.unwrap().run)(&fs::read(file.path()).unwrap(), &mut Refusals::default());
        }
        assert_eq!(PANICS.load(Relaxed), 0);
    });
}
