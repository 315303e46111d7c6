packages: ["packages/*"]
