# Gives one pool's images to Ignition, by URL and hash. It works with Terraform too.

terraform {
  required_providers {
    external = { source = "hashicorp/external" }
  }
}

variable "pool" {
  type    = string
  default = "general"
}

variable "store" {
  type    = string
  default = "production"
}

data "external" "sysexts" {
  working_dir = "${path.module}/.."
  program     = ["sysextctl", "render", "values", "--flat", "--pool=${var.pool}", "--store=${var.store}"]
}

locals {
  values = data.external.sysexts.result

  # Each key is extensions/NAME/ARCH/FIELD. Every pool of this project has one architecture.
  images = {
    for key in keys(local.values) : split("/", key)[1] => {
      for field in ["version", "file", "url", "checksum", "replaces"] :
      field => local.values["${trimsuffix(key, "/url")}/${field}"]
    } if endswith(key, "/url")
  }

  links = merge(
    { for name, image in local.images : name => "/opt/extensions/${name}/${image.file}" },
    [for image in local.images : { for name in compact(split(",", image.replaces)) : name => "/dev/null" }]...
  )
}

output "versions" {
  value = { for name, image in local.images : name => image.version }
}

output "ignition" {
  value = jsonencode({
    ignition = { version = "3.3.0" }
    storage = {
      files = [for name, image in local.images : {
        path      = local.links[name]
        mode      = parseint("644", 8)
        overwrite = true
        contents  = { source = image.url, verification = { hash = image.checksum } }
      }]
      links = [for name, target in local.links : {
        path      = "/etc/extensions/${name}.raw"
        target    = target
        overwrite = true
      }]
    }
  })
}
