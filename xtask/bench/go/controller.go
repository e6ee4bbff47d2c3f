package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// runController keeps three ConfigMaps and a status for each Widget in WATCH_NAMESPACE.
func runController(workers int) error {
	config, err := restConfig()
	if err != nil {
		return err
	}
	ctrl.SetLogger(logr.Discard())
	scheme.Scheme.AddKnownTypes(widgetVersion, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme.Scheme, widgetVersion)
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{os.Getenv("WATCH_NAMESPACE"): {}},
			DefaultTransform:  cache.TransformStripManagedFields(),
		},
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(&widgets{Client: manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

type widgets struct {
	client.Client
	first sync.Once
}

// Reconcile compares with the cache, and writes only what differs.
func (r *widgets) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	r.first.Do(func() { fmt.Println("reconciling") })
	var widget Widget
	if err := r.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	for number := range 3 {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: widget.Namespace,
			Name:      fmt.Sprintf("%s-%d", widget.Name, number),
		}}
		_, err := ctrl.CreateOrUpdate(ctx, r, child, func() error {
			child.Data = map[string]string{"value": widget.Spec.Value}
			return ctrl.SetControllerReference(&widget, child, r.Scheme())
		})
		if err != nil {
			return ctrl.Result{}, err
		}
	}
	if widget.Status.ObservedGeneration == widget.Generation {
		return ctrl.Result{}, nil
	}
	widget.Status.ObservedGeneration = widget.Generation
	meta.SetStatusCondition(&widget.Status.Conditions, metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionTrue,
		Reason:             "Reconciled",
		ObservedGeneration: widget.Generation,
	})
	return ctrl.Result{}, r.Status().Update(ctx, &widget)
}
