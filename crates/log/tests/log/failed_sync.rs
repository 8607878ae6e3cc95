//! A failed sync is final, and the next open does not trust the page cache.

use std::sync::mpsc;

use leveret_log::Error;
use leveret_log::disk::{Fault, SimulatedDisk};

use crate::support::{open_simulated, payload, scan_all};

#[test]
fn waiters_fail_writes_are_refused_and_reopening_makes_the_tail_durable() {
    for seed in 0..20 {
        let disk = SimulatedDisk::new(seed);
        let (log, _) = open_simulated(&disk, 1 << 20).unwrap();
        log.sync_to(log.append(b"first").unwrap().end()).unwrap();
        let second = log.append(&payload(2, 3000)).unwrap();
        let (sender, told) = mpsc::channel();
        log.on_durable(second.end(), move |outcome| sender.send(outcome).unwrap());

        // The write passes, and the sync after it fails.
        disk.fail_after(1, Fault::Error);
        assert!(log.sync().unwrap_err().to_string().contains("cannot sync"));
        assert!(matches!(told.try_recv().unwrap(), Err(Error::Failed(_))));
        assert!(matches!(log.sync(), Err(Error::Failed(_))));
        assert!(matches!(log.append(b"more"), Err(Error::Failed(_))));
        assert!(matches!(log.close(), Err(Error::Failed(_))));

        let (log, _) = open_simulated(&disk, 1 << 20).unwrap();
        let shown = scan_all(&log);
        assert_eq!(shown.0.len(), 2);
        disk.halt();
        drop(log);
        disk.cut_power();
        assert_eq!(scan_all(&open_simulated(&disk, 1 << 20).unwrap().0), shown);
    }
}
