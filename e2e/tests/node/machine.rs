//! A cluster with one real Node. Its kubelet and containerd run on a kernel of their own, under QEMU.

use std::{fs, process::Command};

use podfence_e2e::{
    Scratch,
    cli::finish,
    cluster::{Cluster, KUBERNETES_SERVICE, SERVICE_ACCOUNTS, kubeconfig},
    process::{Process, eventually_within, when},
    registry::Registry,
    relay::Relay,
    root,
};
use serde_json::json;

use crate::PATIENCE;

/// As the Node and this machine both reach it.
pub const REGISTRY: &str = "10.1.0.1:5000";
/// An image whose one process sleeps.
pub const SLEEPER: &str = "10.1.0.1:5000/sleeper:v1";
const POD_RANGE: &str = "10.2.0.0/24";

pub struct Site {
    _processes: Vec<Process>,
    _registry: Registry,
    _disk: Scratch,
    pub cluster: Cluster,
}

fn shell(folder: &Scratch, script: &str) {
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]).current_dir(folder.path(""));
    finish(shell.env("PACKAGES", root().join(".tools/node")), "").exits(0);
}

impl Site {
    pub fn start() -> Self {
        let disk = Scratch::default();
        connect(&disk);
        // There is no kube-proxy. So the API server calls a webhook's Pods, and a relay holds its own Service's address.
        let cluster = Cluster::start(&[SERVICE_ACCOUNTS, "--enable-aggregator-routing"]);
        let registry = Registry::start(None);
        relay(&format!("{KUBERNETES_SERVICE}:443"), cluster.api.url.trim_start_matches("https://"));
        relay(REGISTRY, &registry.address);
        push_the_sleeper(&disk);
        write_disk(&disk, &cluster);

        let controller = |program: &str, user: &str, flags: &[&str]| {
            let common = ["--kubeconfig", &cluster.kubeconfig(user), "--leader-elect=false", "--secure-port=0"];
            Process::start(Command::new(program).args(common).args(flags))
        };
        let flags = ["--root-ca-file", &cluster.scratch.path("ca.crt"), "--node-monitor-grace-period=10m"];
        let mut processes = vec![
            controller("kube-scheduler", "scheduler", &[]),
            controller("kube-controller-manager", "manager", &flags),
        ];
        processes.push(boot(&disk));
        eventually_within(PATIENCE, "the Node", || {
            let mut wait = cluster.kubectl(&["wait", "node/n1", "--for=condition=Ready", "--timeout=5s"]);
            assert!(processes.iter_mut().all(Process::is_running));
            when(finish(&mut wait, "").stderr, String::is_empty)
        });
        Self { _processes: processes, _registry: registry, _disk: disk, cluster }
    }
}

fn connect(folder: &Scratch) {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this needs a network namespace of its own; run it with make e2e-node");
    shell(
        folder,
        &format!(
            "ip link set lo up
             ip address add {KUBERNETES_SERVICE} dev lo
             ip tuntap add n1 mode tap
             ip address add 10.1.0.1/30 dev n1
             ip link set n1 up
             ip route add {POD_RANGE} via 10.1.0.2"
        ),
    );
}

fn relay(from: &str, to: &str) {
    let relay = Relay::default();
    relay.backends.lock().unwrap().push(to.parse().unwrap());
    relay.listen(from);
}

fn push_the_sleeper(folder: &Scratch) {
    shell(
        folder,
        &format!(
            r#"tar -cf sleeper.tar -C "$PACKAGES" bin/busybox
               umoci init --layout sleeper
               umoci new --image sleeper:v1
               umoci raw add-layer --image sleeper:v1 sleeper.tar
               umoci config --image sleeper:v1 --config.cmd={{/bin/busybox,sleep,86400}}
               oras cp --from-oci-layout --to-plain-http sleeper:v1 {SLEEPER}"#
        ),
    );
}

fn write_disk(disk: &Scratch, cluster: &Cluster) {
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "enableServer": false,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
    });
    let addresses = json!({"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "type": "ptp", "ipam": addresses});
    let containerd = format!(
        r#"version = 2
           [plugins."io.containerd.grpc.v1.cri"]
           sandbox_image = "{SLEEPER}"
           disable_apparmor = true
           cni.bin_dir = "/usr/lib/cni"
           registry.mirrors."{REGISTRY}".endpoint = ["http://{REGISTRY}"]"#
    );
    for (path, content) in [
        ("ca.crt", cluster.authority.pem.clone()),
        ("kubeconfig", kubeconfig(&format!("https://{KUBERNETES_SERVICE}"), "/etc/ca.crt", "kubelet")),
        ("kubelet.json", kubelet.to_string()),
        ("cni/net.d/pods.conf", network.to_string()),
        ("containerd/config.toml", containerd),
        ("hosts", "127.0.0.1 localhost n1\n".into()),
        ("machine-id", "n1\n".into()),
        ("passwd", "root:x:0:0::/:/bin/sh\n".into()),
        ("resolv.conf", String::new()),
    ] {
        disk.write(&format!("own/etc/{path}"), content);
    }
    disk.write("own/init", include_str!("init"));
    shell(
        disk,
        r#"chmod +x own/init
           cp -a "$PACKAGES" root
           cp -a own/. root
           mkdir -p root/{dev,tmp,var/log}
           cp "$(command -v kubelet)" root/usr/bin
           ldd root/usr/bin/{containerd,kubelet} root/usr/sbin/runc | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents -t root
           depmod --basedir root "$(ls root/lib/modules)"
           cp root/boot/vmlinuz-* kernel
           mkfs.ext4 -q -d root disk.raw 6G
           rm -r root"#,
    );
}

fn boot(disk: &Scratch) -> Process {
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.current_dir(disk.path(""))
        .args(["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3G", "-nographic", "-no-reboot"])
        .args(["-kernel", "kernel", "-append"])
        .arg("root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet panic=-1 mitigations=off")
        .args([
            "-drive",
            "id=root,file=disk.raw,format=raw,if=none,cache=unsafe",
            "-device",
            "nvme,serial=root,drive=root",
        ])
        .args([
            "-netdev",
            "tap,id=cable,ifname=n1,script=no,downscript=no",
            "-device",
            "virtio-net-pci,netdev=cable,romfile=",
        ]);
    Process::start(&mut qemu)
}
