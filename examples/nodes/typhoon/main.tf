# Render controller.yaml and worker.yaml first: sysext.yaml has the commands.
module "cluster" {
  # Pin a release with ?ref=vX.Y.Z.
  source = "git::https://github.com/poseidon/typhoon//aws/flatcar-linux/kubernetes"

  cluster_name       = "example"
  dns_zone           = var.dns_zone
  dns_zone_id        = var.dns_zone_id
  ssh_authorized_key = var.ssh_authorized_key
  worker_count       = 2

  controller_snippets = [file("${path.module}/controller.yaml")]
  worker_snippets     = [file("${path.module}/worker.yaml")]
}

variable "dns_zone" {
  type = string
}

variable "dns_zone_id" {
  type = string
}

variable "ssh_authorized_key" {
  type = string
}
