programs: [go, gofmt, gotestsum, golangci-lint]
tools: [go, gofmt]
manifests: [go.mod, go.work]

reads: [go.sum, go.work.sum, vendor, ".golangci.*"]

installs:
  - {marker: pkg/tool, programs_in: [bin], reads: ["{bin,pkg,src,lib,api,misc,VERSION,go.env}"]}
stores:
  GOMODCACHE: {defaults: [$GOPATH/pkg/mod, ~/go/pkg/mod], reads: [.]}

variables: [GOROOT, GOFLAGS, CGO_ENABLED, GOTOOLCHAIN=local]
