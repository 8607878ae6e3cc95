//! An ext4 image on a loop device, whose power can be cut. Needs root.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::TrialError;
use super::tool::Tool;

/// The image is sparse, so this is only a ceiling.
const IMAGE_BYTES: u64 = 4 << 30;

/// Unmounted when dropped. `mount -o loop` frees the loop device along with the mount.
pub struct Disk {
    image: PathBuf,
    mount_point: PathBuf,
    is_mounted: bool,
}

impl Disk {
    /// Formats a new image file and mounts it on a new directory.
    pub fn create(image: PathBuf, mount_point: &Path) -> Result<Self, TrialError> {
        File::create_new(&image)?.set_len(IMAGE_BYTES)?;
        fs::create_dir(mount_point)?;
        // A new sparse file is all zeros, so the journal and the inode tables need no clearing.
        run(Command::new("mkfs.ext4").args(["-q", "-E", "lazy_journal_init=1"]).arg(&image))?;
        let mut disk = Self { image, mount_point: mount_point.into(), is_mounted: false };
        disk.mount()?;
        Ok(disk)
    }

    /// Gets a cut ready. Starting `xfs_io` takes longer than a sync, so it is started ahead.
    pub fn power_switch(&self) -> Result<PowerSwitch<'_>, TrialError> {
        // On a bare directory, this would shut down the file system that holds it.
        assert!(self.is_mounted, "only the trial's own file system may be shut down");
        let xfs_io = Tool::start(Command::new("xfs_io").arg("-x").arg(&self.mount_point))?;
        Ok(PowerSwitch { xfs_io, disk: self })
    }

    /// Drops the page cache of the dead file system, and mounts what the image holds.
    pub fn restore_power(&mut self) -> Result<(), TrialError> {
        run(Command::new("umount").arg(&self.mount_point))?;
        self.is_mounted = false;
        self.mount()
    }

    fn mount(&mut self) -> Result<(), TrialError> {
        run(Command::new("mount")
            .args(["-t", "ext4", "-o", "loop,noinit_itable"])
            .args([&self.image, &self.mount_point]))?;
        self.is_mounted = true;
        Ok(())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Lazy, so that it goes even if someone else has a file open on it.
        if self.is_mounted
            && let Err(error) = run(Command::new("umount").arg("--lazy").arg(&self.mount_point))
        {
            eprintln!("{} is still mounted: {error}", self.mount_point.display());
        }
    }
}

/// Does nothing if it is dropped unused.
pub struct PowerSwitch<'a> {
    xfs_io: Tool,
    disk: &'a Disk,
}

impl PowerSwitch<'_> {
    /// Shuts the file system down without flushing its journal (`EXT4_IOC_SHUTDOWN`): from here on
    /// nothing reaches the image.
    pub fn cut(self) -> Result<(), TrialError> {
        self.xfs_io.finish("shutdown\n")?;
        // A cut that did nothing would let every round pass.
        match File::open(&self.disk.mount_point).and_then(|root| root.sync_all()) {
            Ok(()) => Err(TrialError::StillPowered),
            Err(_) => Ok(()),
        }
    }
}

fn run(command: &mut Command) -> Result<(), TrialError> {
    Tool::start(command)?.finish("")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    #[ignore = "needs root, a loop device and xfs_io"]
    fn a_cut_keeps_what_was_synced_and_drops_the_rest() {
        let directory = tempfile::tempdir().unwrap();
        let mount_point = directory.path().join("data");
        let mut disk = Disk::create(directory.path().join("image"), &mount_point).unwrap();
        let file = File::create(mount_point.join("file")).unwrap();
        file.write_all_at(b"synced", 0).unwrap();
        file.sync_all().unwrap();
        File::open(&mount_point).unwrap().sync_all().unwrap();
        file.write_all_at(b"overwritten and extended", 0).unwrap();

        disk.power_switch().unwrap().cut().unwrap();
        assert!(file.sync_data().is_err());
        drop(file);
        disk.restore_power().unwrap();
        assert_eq!(fs::read(mount_point.join("file")).unwrap(), b"synced");

        drop(disk);
        assert_eq!(fs::read_dir(&mount_point).unwrap().count(), 0);
    }
}
