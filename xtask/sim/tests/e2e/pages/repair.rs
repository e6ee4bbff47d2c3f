#[cfg(test)]
async fn pages(host: windlass_sim::Host) -> anyhow::Result<()> {
    let builder = Manager::builder("pages").client(host.client());
    let builder = builder.clock(host.clock()).random(host.random());
    let manager = builder.host_name(host.name()).build().await?;
    manager.controller(Pages).register()?;
    Ok(manager.run_until(host.shutdown().cancelled()).await?)
}

#[test]
fn a_deleted_child_comes_back() {
    windlass_sim::test(async |cluster| {
        cluster.apply(&Page::crd())?;
        cluster.apply(&Page::new("a", PageSpec { text: "hi".into() }))?;
        cluster.start(pages);
        cluster.settle().await?;
        cluster.delete("ConfigMap", "a")?;
        cluster.settle().await?;
        assert_eq!(cluster.get("ConfigMap", "a")["data"]["index.html"], "hi");
        Ok(())
    });
}
