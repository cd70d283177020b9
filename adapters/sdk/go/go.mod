module agora/sdk

go 1.21
