// Serves the Azure provider's webhooks without its controllers, which would call Azure.
package main

import (
	"flag"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	azure "sigs.k8s.io/cluster-api-provider-azure/api/v1beta1"
	pools "sigs.k8s.io/cluster-api-provider-azure/exp/api/v1beta1"
	poolhooks "sigs.k8s.io/cluster-api-provider-azure/internal/exp/webhooks"
	hooks "sigs.k8s.io/cluster-api-provider-azure/internal/webhooks"
	core "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	port := flag.Int("webhook-port", 0, "the webhooks' port on loopback")
	certificates := flag.String("webhook-cert-dir", "", "the folder with tls.key and tls.crt")
	health := flag.String("health-addr", "", "the address of /readyz")
	flag.Parse()
	ctrl.SetLogger(klog.Background())

	scheme := runtime.NewScheme()
	must(core.AddToScheme(scheme))
	must(azure.AddToScheme(scheme))
	must(pools.AddToScheme(scheme))
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certificates})
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:                 scheme,
		WebhookServer:          server,
		HealthProbeBindAddress: *health,
		Metrics:                metrics.Options{BindAddress: "0"},
	})
	must(err)
	for _, hook := range []interface{ SetupWebhookWithManager(ctrl.Manager) error }{
		&hooks.AzureClusterWebhook{},
		&hooks.AzureClusterIdentityWebhook{},
		&hooks.AzureClusterTemplateWebhook{},
		&hooks.AzureMachineWebhook{},
		&hooks.AzureMachineTemplateWebhook{},
		&poolhooks.AzureMachinePoolWebhook{},
	} {
		must(hook.SetupWebhookWithManager(manager))
	}
	must(manager.AddReadyzCheck("webhooks", server.StartedChecker()))
	must(manager.Start(ctrl.SetupSignalHandler()))
}
