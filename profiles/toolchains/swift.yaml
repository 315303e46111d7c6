programs: [swift, swiftc]
tools: [swift, swiftc]
manifests: [Package.swift]

reads:
  - "{Package.resolved,Package@swift-*.swift,.swift-version}"
  - ".build/{checkouts,repositories,workspace-state.json}"

scratch: [.build/]

installs:
  - {marker: lib/swift, programs_in: [bin], reads: ["{bin,lib,libexec,include,share}"]}
