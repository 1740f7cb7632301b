module example.com/toolsift

go 1.19
